package builtin

import (
	"bytes"
	"encoding/json"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	appshub "k8s.io/kubernetes/pkg/apis/apps"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
)

// defaulted returns the hub form of an object of r's kind that sets nothing but its name.
func defaulted(t *testing.T, r *catalog.Resource) runtime.Object {
	t.Helper()
	spec := ""
	if r.Name == "customresourcedefinitions" {
		spec = `,"spec":{"scope":"Cluster"}` // Required where it is served, but defaulted where it is stored.
	}
	object, err := runtime.Decode(legacyscheme.Codecs.UniversalDecoder(),
		[]byte(`{"apiVersion":"`+r.Kind.GroupVersion().String()+`","kind":"`+r.Kind.Kind+`","metadata":{"name":"a"}`+
			spec+`}`))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// The hash is held to Kubernetes' own elsewhere, so this holds the stored version to it too.
func TestEveryKindIsStoredAsItsHashSays(t *testing.T) {
	for _, r := range resources(build(t)) {
		if r.Stored == nil || r.Subresource != "" {
			continue
		}
		codec := r.Stored.Collection().Kind().Codec
		object := defaulted(t, r)
		before := object.DeepCopyObject()
		data, err := codec.Encode(object)
		if err != nil {
			t.Fatalf("%s: %v", r.Name, err)
		}
		if !equality.Semantic.DeepEqual(before, object) {
			t.Errorf("%s: Encode changed its argument", r.Name)
		}
		var envelope runtime.Unknown
		if r.Name == "apiservices" || r.Name == "customresourcedefinitions" {
			err = json.Unmarshal(data, &envelope.TypeMeta)
		} else {
			err = envelope.Unmarshal(bytes.TrimPrefix(data, []byte("k8s\x00")))
		}
		if err != nil {
			t.Fatalf("%s is not stored in kube-apiserver's encoding: %v", r.Name, err)
		}
		if kind := envelope.GroupVersionKind(); catalog.StorageVersionHash(kind) != r.StorageVersionHash {
			t.Errorf("%s is stored as %s, which its hash does not name", r.Name, kind)
		}
		decoded, err := codec.Decode(data)
		if err != nil {
			t.Fatalf("%s: %v", r.Name, err)
		}
		// Skipping an update that changes nothing depends on this.
		if again, err := codec.Encode(decoded); err != nil || !bytes.Equal(again, data) {
			t.Errorf("%s: a round trip changed the bytes (error %v)", r.Name, err)
		}
	}
}

func TestDecodeReadsOlderForms(t *testing.T) {
	deployments := newCodec(schema.GroupVersion{Group: "apps", Version: "v1"}, hubConstructor("apps", "Deployment"))
	object, err := deployments.Decode([]byte(
		`{"apiVersion":"extensions/v1beta1","kind":"Deployment","metadata":{"name":"old"}}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := object.(*appshub.Deployment); got.Name != "old" || got.Spec.Replicas != 1 {
		t.Errorf("got name %q and %d replicas, want old and the default of 1", got.Name, got.Spec.Replicas)
	}
	for _, bad := range []string{"", "k8s\x00\xff", `{"apiVersion":"v1","kind":"Pod"}`} {
		if object, err := deployments.Decode([]byte(bad)); err == nil {
			t.Errorf("%q decoded to a %T", bad, object)
		}
	}
}
