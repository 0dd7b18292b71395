package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	randomWriters   = 4
	namesPerWriter  = 6
	writesPerWriter = 100
)

func TestInformerStaysInStep_Slow(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name                  string
		streamed, killStorage bool
	}{
		{name: "streamed list", streamed: true},
		{name: "plain list"},
		{name: "streamed list, storage killed", streamed: true, killStorage: true},
		{name: "plain list, storage killed", killStorage: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			ctx := bounded(t)
			server := harness.StartBulkhead(t, harness.Options{})
			client := server.Client(harness.Admin).CoreV1().ConfigMaps(namespace)
			storage := storagePID(t, server)

			before := &journal{}
			writeRandomly(ctx, t, client, 1, before, false)()
			mirror := startMirror(ctx, t, client, test.streamed)

			acknowledged := &journal{}
			finish := writeRandomly(ctx, t, client, 2, acknowledged, test.killStorage)
			if test.killStorage {
				eventually(t, "writes are flowing", func() bool { return len(acknowledged.read()) >= writesPerWriter/2 })
				kill(t, storage)
			}
			finish()
			writeRandomly(ctx, t, client, 3, acknowledged, test.killStorage)()
			if test.killStorage && storagePID(t, server) == storage {
				t.Error("bulkhead status still shows the killed process")
			}

			last, err := client.Create(ctx, &corev1.ConfigMap{ObjectMeta: named("last")}, metav1.CreateOptions{})
			check(t, err)
			eventually(t, "the informer has the last write", func() bool { return slices.Contains(mirror.events.read(), written(last)) })

			mirror.checkEvents(t, acknowledged.read())
			mirror.checkContent(ctx, t, client)
			wantLists := int32(1)
			if test.streamed {
				wantLists = 0
			}
			if lists, watches := mirror.lists.Load(), mirror.watches.Load(); lists != wantLists || watches != 1 {
				t.Errorf("the informer needed %d lists and %d watches, want %d and 1", lists, watches, wantLists)
			}
		})
	}
}

// change identifies a write by its revision, or a removal by the object's UID.
type change struct {
	revision string
	removed  types.UID
}

func written(object *corev1.ConfigMap) change { return change{revision: object.ResourceVersion} }

type journal struct {
	mutex   sync.Mutex
	changes []change
}

func (j *journal) add(c change) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.changes = append(j.changes, c)
}

func (j *journal) read() []change {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return slices.Clone(j.changes)
}

// writeRandomly starts writers that each own some names, and returns a function that waits for them.
// With faults, a write may end with an unknown outcome; no other error is allowed.
func writeRandomly(ctx context.Context, t *testing.T, client corev1client.ConfigMapInterface, seed uint64, acknowledged *journal, faults bool) (finish func()) {
	var writers sync.WaitGroup
	for writer := range uint64(randomWriters) {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(seed, writer))
			for range writesPerWriter {
				done, err := writeOnce(ctx, client, fmt.Sprintf("w%d-%d", writer, random.IntN(namesPerWriter)), random.Uint64())
				switch {
				case err == nil:
					acknowledged.add(done)
				case !faults || !apierrors.IsTimeout(err):
					t.Errorf("writer %d: %v", writer, err)
					return
				}
			}
		})
	}
	t.Cleanup(writers.Wait)
	return writers.Wait
}

func writeOnce(ctx context.Context, client corev1client.ConfigMapInterface, name string, dice uint64) (change, error) {
	value := strconv.FormatUint(dice, 10)
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		object, err = client.Create(ctx, &corev1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{"value": value}}, metav1.CreateOptions{})
	case err != nil:
	case dice%3 == 0:
		return change{removed: object.UID}, client.Delete(ctx, name, metav1.DeleteOptions{})
	case dice%3 == 1:
		object.Data["value"] = value
		object, err = client.Update(ctx, object, metav1.UpdateOptions{})
	default:
		object, err = client.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"data":{"value":%q}}`, value), metav1.PatchOptions{})
	}
	if err != nil {
		return change{}, err
	}
	return written(object), nil
}

// mirror is an informer that keeps a record of its requests and of the events after its first list.
type mirror struct {
	store          cache.Store
	events         journal
	lists, watches atomic.Int32
}

// plainLister makes a reflector list and then watch.
type plainLister struct{ *cache.ListWatch }

func (plainLister) IsWatchListSemanticsUnSupported() bool { return true }

func startMirror(ctx context.Context, t *testing.T, client corev1client.ConfigMapInterface, streamed bool) *mirror {
	m := &mirror{}
	requests := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			m.lists.Add(1)
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			m.watches.Add(1)
			return client.Watch(ctx, options)
		},
	}
	var source cache.ListerWatcher = plainLister{requests}
	if streamed {
		source = requests
	}
	var newest uint64
	record := func(object any, removed bool) {
		configMap, ok := object.(*corev1.ConfigMap)
		if !ok {
			t.Errorf("the informer missed a deletion: %v", object)
			return
		}
		revision, err := strconv.ParseUint(configMap.ResourceVersion, 10, 64)
		if err != nil || revision <= newest {
			t.Errorf("an event at revision %q followed one at %d", configMap.ResourceVersion, newest)
		}
		newest = revision
		if removed {
			m.events.add(change{removed: configMap.UID})
		} else {
			m.events.add(written(configMap))
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source, ObjectType: &corev1.ConfigMap{},
		Handler: cache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(object any, initial bool) {
				if !initial {
					record(object, false)
				}
			},
			UpdateFunc: func(_, object any) { record(object, false) },
			DeleteFunc: func(object any) { record(object, true) },
		},
	})
	m.store = store
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	t.Cleanup(running.Wait)
	eventually(t, "the informer has synced", informer.HasSynced)
	m.checkContent(ctx, t, client)
	return m
}

func (m *mirror) checkEvents(t *testing.T, acknowledged []change) {
	t.Helper()
	if len(acknowledged) < randomWriters*writesPerWriter {
		t.Errorf("only %d writes succeeded, too few to show anything", len(acknowledged))
	}
	events := m.events.read()
	for _, c := range acknowledged {
		if !slices.Contains(events, c) {
			t.Errorf("the informer never saw %+v", c)
		}
	}
}

func (m *mirror) checkContent(ctx context.Context, t *testing.T, client corev1client.ConfigMapInterface) {
	t.Helper()
	list, err := client.List(ctx, metav1.ListOptions{})
	check(t, err)
	if held := len(m.store.ListKeys()); held != len(list.Items) || held == 0 {
		t.Errorf("the informer holds %d objects and the server %d", held, len(list.Items))
	}
	for _, want := range list.Items {
		held, _, err := m.store.Get(&want)
		check(t, err)
		if !equality.Semantic.DeepEqual(held, &want) {
			t.Errorf("the informer holds %v, and the server %v", held, &want)
		}
	}
}
