package crd

import (
	"context"
	"encoding/json"
	"fmt"
	goruntime "runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// rig is a running service, and its storage and codec, which count their use.
type rig struct {
	storage.Store
	t                *testing.T
	service          *Service
	watches, decodes atomic.Int64
}

func (r *rig) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	r.watches.Add(1)
	return r.Store.Watch(ctx, request)
}

func (r *rig) Encode(object runtime.Object) ([]byte, error) { return json.Marshal(object) }

func (r *rig) Decode(data []byte) (runtime.Object, error) {
	r.decodes.Add(1)
	crd := &apiextensions.CustomResourceDefinition{}
	return crd, json.Unmarshal(data, crd)
}

func newRig(t *testing.T) *rig {
	r := &rig{Store: memory.New(), t: t}
	objects := store.New(store.Options{Backend: r, Prefix: "/registry", Logger: hclog.NewNullLogger()})
	status := &catalog.Resource{
		GroupVersion: apiextensionsv1.SchemeGroupVersion, Name: "customresourcedefinitions", Subresource: "status",
		Stored: registry.New(objects.Collection(store.Kind{Prefix: "definitions", Codec: r}), registry.Rules{}),
	}
	builtin := catalog.New([]catalog.Group{{Versions: []catalog.Version{{Resources: []*catalog.Resource{status}}}}})
	r.service = New(Options{
		Builtin: builtin, Store: objects, Directory: &groupversions.Directory{}, Logger: hclog.NewNullLogger(),
	})
	go r.service.Run(t.Context())
	r.check(r.service.WaitSynced(t.Context()))
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// established needs no status write.
func established(plural string, generation int64) *apiextensions.CustomResourceDefinition {
	crd := &apiextensions.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + ".example.com", UID: types.UID(plural), Generation: generation},
		Spec: apiextensions.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextensions.ClusterScoped, PreserveUnknownFields: new(false),
			Names: apiextensions.CustomResourceDefinitionNames{
				Plural: plural, Singular: "a" + plural, Kind: "A" + plural, ListKind: "L" + plural,
			},
			Versions:   []apiextensions.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Storage: true}},
			Conversion: &apiextensions.CustomResourceConversion{Strategy: apiextensions.NoneConverter},
			Validation: &apiextensions.CustomResourceValidation{
				OpenAPIV3Schema: &apiextensions.JSONSchemaProps{Type: "object"},
			},
		},
	}
	for {
		change := (&group{}).nextStatus(summarize(crd))
		if change == nil {
			return crd
		}
		change.apply(crd)
	}
}

func (r *rig) define(crd *apiextensions.CustomResourceDefinition) int64 {
	value, err := r.Encode(crd)
	r.check(err)
	return r.put(crd.Name, value)
}

// put returns the write's revision once the index has it. A nil value deletes.
func (r *rig) put(name string, value []byte) int64 {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	key := r.service.collection.KeyPrefix() + name
	old, _, err := r.Get(ctx, key)
	r.check(err)
	outcome, err := r.Commit(ctx, storage.Write{Key: key, IfRevision: old.Revision, Value: value, Delete: value == nil})
	r.check(err)
	revision := outcome.Revision
	r.check(r.service.await(ctx, func() bool { return r.service.revision >= revision }))
	return revision
}

// ask reports whether a request for the resource, or without one for its version, is served.
func (r *rig) ask(version, plural string) (bool, error) {
	endpoint, err := r.service.route(r.t.Context(), &request.RequestInfo{
		Path: strings.TrimSuffix("/apis/example.com/"+version+"/"+plural, "/"), IsResourceRequest: plural != "",
		Verb: "list", APIGroup: "example.com", APIVersion: version, Resource: plural,
	})
	return endpoint != nil, err
}

func TestAnIdleDefinitionCostsNoGoroutineWatchOrValidator(t *testing.T) {
	const count = 100
	r := newRig(t)
	r.define(established("first", 1))
	goroutines, watches, decodes := goruntime.NumGoroutine(), r.watches.Load(), r.decodes.Load()
	for i := range count {
		r.define(established(fmt.Sprint("things", i), 1))
	}
	if more := goruntime.NumGoroutine() - goroutines; more > count/10 {
		t.Errorf("%d definitions took %d goroutines", count, more)
	}
	if now := r.watches.Load(); watches == 0 || now != watches {
		t.Errorf("storage watches went from %d to %d", watches, now)
	}
	// The index keeps no schema, so nothing can be built from one without decoding it again.
	if got := r.decodes.Load() - decodes; got != count {
		t.Errorf("%d definitions were decoded %d times", count, got)
	}
	if served, err := r.ask("v1", "things7"); !served || err != nil || r.decodes.Load()-decodes == count {
		t.Errorf("the first request did not load its definition: served %v, error %v", served, err)
	}
}

func TestARewindMayGiveAGenerationAnotherSpec(t *testing.T) {
	r := newRig(t)
	crd := established("things", 2)
	revision := r.define(crd)
	listed := func() *serving {
		value, err := r.Encode(crd)
		r.check(err)
		item := storage.Item{Key: r.service.collection.KeyPrefix() + crd.Name, Value: value, Revision: revision}
		_, d, _ := r.service.read(item, true)
		return d.serving
	}
	old := r.service.indexed(crd.Name).serving
	if listed() != old {
		t.Error("listing the same spec again has replaced what serves it")
	}
	crd.Spec.Validation.OpenAPIV3Schema.Required = []string{"spec"}
	if next := listed(); next == old || next.id == old.id {
		t.Error("the lost spec is still served")
	}
}
