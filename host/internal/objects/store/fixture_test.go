package store

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/hashicorp/go-hclog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// thing is the stored kind of these tests; its generation serves as a counter.
type thing = metav1.PartialObjectMetadata

type thingCodec struct{}

func (thingCodec) Encode(object runtime.Object) ([]byte, error) { return json.Marshal(object) }

func (thingCodec) Decode(data []byte) (runtime.Object, error) {
	object := &thing{}
	return object, json.Unmarshal(data, object)
}

func things(backend storage.Store) *Collection {
	return New(Options{Backend: backend, Prefix: "/registry", Logger: hclog.NewNullLogger()}).
		Collection(Kind{Resource: schema.GroupResource{Resource: "things"}, Prefix: "things", Namespaced: true, Codec: thingCodec{}})
}

func putThing(t *testing.T, c *Collection, namespace, name string, labels map[string]string) *thing {
	t.Helper()
	result, err := c.Write(t.Context(), Target{Namespace: namespace, Name: name}, func(context.Context, runtime.Object) (Change, error) {
		return Change{Object: &thing{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: "uid", Labels: labels}}}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return result.Object.(*thing)
}
