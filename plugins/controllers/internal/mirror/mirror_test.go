package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/hashicorp/go-hclog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T, backend storage.Store) Store {
	layout, err := stored.NewLayout(plugin.Env{StoragePrefix: "/registry", Resources: []plugin.Resource{
		{Plural: "events", KeyPrefix: "events/"},
		{Group: "networking.k8s.io", Plural: "ingresses", KeyPrefix: "ingress/"},
	}})
	must(t, err)
	return Store{Backend: backend, Layout: layout, Logger: hclog.NewNullLogger()}
}

func TestBothEncodingsGiveTheSameObject(t *testing.T) {
	owners := []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "owner", UID: "2"}}
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "space", Name: "pod", UID: "1", OwnerReferences: owners,
			Finalizers: []string{"orphan"}, DeletionTimestamp: new(metav1.Now()),
		},
	}
	want := &Object{
		Key: "key", Kind: schema.GroupKind{Kind: "Pod"}, Version: "v1", Namespace: "space", Name: "pod", UID: "1",
		Owners: owners, finalizers: []string{"orphan"}, Deleting: true,
	}
	var binary bytes.Buffer
	must(t, protobuf.NewSerializer(nil, nil).Encode(pod, &binary))
	text, err := json.Marshal(pod)
	must(t, err)
	// A custom resource may have any fields, in any order.
	decoys := append([]byte(`{"Kind":"Decoy","data":{"metadata":{"uid":"3"}},`), text[1:]...)
	for _, value := range [][]byte{binary.Bytes(), text, decoys} {
		if got, err := decode("key", value); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", value, got, err)
		}
		for length := range value {
			if got, _ := decode("key", value[:length]); got != nil && !reflect.DeepEqual(got, want) {
				t.Errorf("%q gave %+v", value[:length], got)
			}
		}
	}
}

func TestTheMirrorFollowsTheStoreUntilCompaction(t *testing.T) {
	ctx, backend, m := t.Context(), memory.New(), New()
	store := newStore(t, backend)
	commit := func(write storage.Write) int64 {
		outcome, err := backend.Commit(ctx, write)
		must(t, err)
		return outcome.Revision
	}
	const key = "/registry/example.com/widgets/space/child"
	written := commit(storage.Write{
		Key: key, Value: []byte(`{"kind":"Widget","metadata":{"uid":"old","ownerReferences":[{"uid":"owner"}]}}`),
	})
	commit(storage.Write{Key: "/registry/ranges/epoch", Value: []byte("7")})
	changes := make(chan Change, 10)
	m.Subscribe(func(change Change) { changes <- change })
	loaded, err := store.Load(ctx, m)
	must(t, err)
	first := <-changes
	if len(changes) > 0 || !reflect.DeepEqual(m.Dependents("owner"), []*Object{first.New}) {
		t.Fatalf("the owner's dependents are %v", m.Dependents("owner"))
	}

	go func() { _ = store.Follow(ctx, m, loaded) }() // It ends with the test.
	written = commit(storage.Write{
		Key: key, IfRevision: written, Value: []byte(`{"kind":"Widget","metadata":{"uid":"new"}}`),
	})
	gone, made := <-changes, <-changes
	if gone.New != nil || gone.Old.UID != "old" || made.Old != nil || made.New.UID != "new" ||
		m.HasDependents("owner") {
		t.Errorf("a replacement gave %+v and %+v", gone, made)
	}
	last := commit(storage.Write{Key: key, IfRevision: written, Delete: true})
	<-changes
	if len(m.byKey)+len(m.byUID)+len(m.dependents) > 0 ||
		!reflect.DeepEqual(m.folders, map[string]int{"/registry/ranges": 1}) {
		t.Errorf("an empty store is mirrored as %+v", m)
	}
	must(t, backend.Compact(ctx, last))
	if err := store.Follow(ctx, New(), 1); !errors.Is(err, storage.ErrCompacted) {
		t.Errorf("following from a compacted revision: %v", err)
	}
}

func TestDefinitionsInUseIsCurrent(t *testing.T) {
	ctx, backend, m := t.Context(), memory.New(), New()
	store := newStore(t, backend)
	loaded, err := store.Load(ctx, m)
	must(t, err)
	go func() { _ = store.Follow(ctx, m, loaded) }() // It ends with the test.
	for _, step := range []struct {
		key, value string
		inUse      bool
	}{
		{"/registry/definition", `{"apiVersion":"apiextensions.k8s.io/v1beta1","kind":"CustomResourceDefinition",
			"metadata":{"name":"widgets.example.com","uid":"1"}}`, false},
		{"/registry/example.com/widgets/spaces/one", `{"metadata":{"uid":"2"}}`, false},
		{"/registry/example.com/widgets/space/one", `{"metadata":{"uid":"3"}}`, true},
		{"/outside-the-watch", "", true},
	} {
		_, err := backend.Commit(ctx, storage.Write{Key: step.key, Value: []byte(step.value)})
		must(t, err)
		got, err := store.DefinitionsInUse(ctx, m, "space")
		if want := map[string]bool{"widgets.example.com": step.inUse}; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("after %s: got %v, %v, want %v", step.key, got, err, want)
		}
	}
}

func TestKeysCountWhetherOrNotTheyDecode(t *testing.T) {
	ctx, backend, m := t.Context(), memory.New(), New()
	store := newStore(t, backend)
	const definition = "/registry/apiextensions.k8s.io/customresourcedefinitions/widgets.example.com"
	_, err := backend.Commit(ctx, storage.Write{Key: definition, Value: []byte("damaged")})
	must(t, err)
	loaded, err := store.Load(ctx, m)
	must(t, err)
	go func() { _ = store.Follow(ctx, m, loaded) }() // It ends with the test.
	var revision int64
	for _, value := range []string{"damaged", "again", "", "{}", `{"metadata":{"uid":"1"}}`, "damaged", "{}", ""} {
		write := storage.Write{Key: "/registry/example.com/widgets/space/one", IfRevision: revision, Delete: true}
		if value != "" {
			write.Value, write.Delete = []byte(value), false
		}
		outcome, err := backend.Commit(ctx, write)
		must(t, err)
		revision = outcome.Revision
		if write.Delete {
			revision = 0
		}
		got, err := store.DefinitionsInUse(ctx, m, "space")
		if want := map[string]bool{"widgets.example.com": !write.Delete}; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("after %q: got %v, %v, want %v", value, got, err, want)
		}
	}
}

func TestADefinitionThatSharesABuiltInNameHasItsOwnKeys(t *testing.T) {
	ctx, backend, m := t.Context(), memory.New(), New()
	for _, key := range []string{
		"apiextensions.k8s.io/customresourcedefinitions/ingresses.networking.k8s.io",
		"networking.k8s.io/ingresses/custom/one", "ingress/built-in/one",
	} {
		_, err := backend.Commit(ctx, storage.Write{Key: "/registry/" + key, Value: []byte("{}")})
		must(t, err)
	}
	store := newStore(t, backend)
	loaded, err := store.Load(ctx, m)
	must(t, err)
	go func() { _ = store.Follow(ctx, m, loaded) }() // It ends with the test.
	for namespace, want := range map[string]bool{"custom": true, "built-in": false} {
		got, err := store.DefinitionsInUse(ctx, m, namespace)
		if err != nil || got["ingresses.networking.k8s.io"] != want {
			t.Errorf("in %s: got %v, %v", namespace, got, err)
		}
	}
}
