package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/codec"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/repair"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/allocator/allocatortest"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

const (
	portsKey = "/registry/ranges/servicenodeports"
	epochKey = "/registry/ranges/epoch"
)

type committer = func() (storage.Outcome, error)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(store storage.Store, extents ...string) *bitmaps {
	var spaces []bitmap.Space
	for _, extent := range extents {
		spaces = append(spaces, must(bitmap.Parse(extent)))
	}
	services := plugin.Resource{Plural: "services", KeyPrefix: "services/specs/"}
	layout := must(stored.NewLayout(plugin.Env{StoragePrefix: "/registry", Resources: []plugin.Resource{services}}))
	return newBitmaps(store, layout, spaces, func(repair.Finding) {}, hclog.NewNullLogger())
}

func TestConformance(t *testing.T) {
	allocatortest.Run(t, func(t *testing.T, store storage.Store, ranges []allocator.Range) allocator.Allocator {
		return open(store, ranges[0].Extent, ranges[1].Extent, ranges[2].Extent)
	})
}

// intercepted lets a test act around each commit.
type intercepted struct {
	storage.Store
	around func(write storage.Write, commit committer) (storage.Outcome, error)
}

func (i *intercepted) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	commit := func() (storage.Outcome, error) { return i.Store.Commit(ctx, write) }
	if i.around == nil {
		return commit()
	}
	return i.around(write, commit)
}

// world is two allocators on one store, with a single node port between them.
type world struct {
	*testing.T
	store      storage.Store
	tap        *intercepted // Only one goes through it.
	one, other *bitmaps
}

func newWorld(t *testing.T) world {
	store := memory.New()
	w := world{T: t, store: store, tap: &intercepted{Store: store}, other: open(store, "30000-30000")}
	w.one = open(w.tap, "30000-30000")
	w.pass(w.one)
	w.pass(w.other)
	return w
}

func (w world) pass(b *bitmaps) {
	w.Helper()
	if err := b.repairer.Pass(w.Context(), b.ranges...); err != nil {
		w.Fatal(err)
	}
}

func (w world) take(b *bitmaps) (allocator.Grant, bool) {
	w.Helper()
	grant, err := b.Allocate(w.Context(), allocator.Request{Values: []allocator.Value{{Range: allocator.NodePort}}})
	if err != nil && !errors.Is(err, allocator.ErrFull) {
		w.Fatal(err)
	}
	return grant, err == nil
}

// create is a host's guarded write of a Service.
func (w world) create(name string, grant allocator.Grant) bool {
	value := fmt.Appendf(nil, `{"kind":"Service","spec":{"type":"NodePort","ports":[{"nodePort":%s}]}}`,
		grant.Values[0].Text)
	return must(w.store.Commit(w.Context(), storage.Write{
		Key: "/registry/services/specs/default/" + name, Value: value, Guard: grant.Fence,
	})).Committed
}

func (w world) get(key string) storage.Item {
	item, _, err := w.store.Get(w.Context(), key)
	return must(item, err)
}

func (w world) overwrite(key string, value []byte) {
	must(w.store.Commit(w.Context(), storage.Write{
		Key: key, IfRevision: w.get(key).Revision, Value: value, Delete: value == nil,
	}))
}

func TestALeakIsFreedByTheThirdPass(t *testing.T) {
	w := newWorld(t)
	frozen, _ := w.take(w.other)
	for pass := 1; pass <= 3; pass++ {
		if _, ok := w.take(w.other); ok || w.get(epochKey).Revision != frozen.Fence.Revision {
			t.Fatalf("the leak was freed or fenced before pass %d", pass)
		}
		w.pass(w.one)
	}
	if _, ok := w.take(w.other); !ok {
		t.Fatal("the leak was not freed")
	}
	if err := w.other.Release(t.Context(), frozen.Fence.Revision, frozen.Values); err != nil {
		t.Fatal(err)
	}
	if _, ok := w.take(w.other); ok || w.create("late", frozen) {
		t.Error("the host that was frozen could still release or store its value")
	}
}

// A frozen host wakes, or a second repair runs, at each point of the pass that frees its value.
func TestNoInterleavingGivesAValueTwice(t *testing.T) {
	for _, point := range []string{
		"before " + epochKey, "after " + epochKey, "before " + portsKey, "after " + portsKey,
	} {
		for _, action := range []string{"writes", "gives back", "is repaired by another"} {
			t.Run(action+" "+point, func(t *testing.T) {
				w := newWorld(t)
				frozen, _ := w.take(w.other)
				var grants []allocator.Grant
				services, acted := 0, false
				act := func(now string) {
					if now != point || acted {
						return
					}
					acted = true
					switch action {
					case "writes":
						if w.create("frozen", frozen) {
							services++
						}
					case "gives back":
						_ = w.other.Release(t.Context(), frozen.Fence.Revision, frozen.Values)
					default:
						for range 3 {
							w.pass(w.other)
						}
					}
					if grant, ok := w.take(w.other); ok {
						grants = append(grants, grant)
					}
				}
				w.tap.around = func(write storage.Write, commit committer) (storage.Outcome, error) {
					act("before " + write.Key)
					defer act("after " + write.Key)
					return commit()
				}
				for range 3 {
					w.pass(w.one)
				}
				if grant, ok := w.take(w.other); ok {
					grants = append(grants, grant)
				}
				for i, grant := range grants {
					if w.create(fmt.Sprint("new-", i), grant) {
						services++
					}
				}
				if !acted || services != 1 {
					t.Errorf("%d Services have the port (the point was reached: %t)", services, acted)
				}
			})
		}
	}
}

func TestADamagedBitmapNeverGivesADuplicate(t *testing.T) {
	empty := func(extent string) []byte { return codec.EncodeAllocation(bitmap.New(must(bitmap.Parse(extent)))) }
	for name, damage := range map[string]func(w world){
		"lost":            func(w world) { w.overwrite(portsKey, nil) },
		"lost with epoch": func(w world) { w.overwrite(portsKey, nil); w.overwrite(epochKey, nil) },
		"garbage":         func(w world) { w.overwrite(portsKey, []byte("garbage")) },
		"another range":   func(w world) { w.overwrite(portsKey, empty("40000-40000")) },
		"a flipped bit": func(w world) {
			value := slices.Clone(w.get(portsKey).Value)
			value[len(value)-len(stored.EnvelopeTail)-1] = 0
			w.overwrite(portsKey, value)
		},
	} {
		for _, written := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " written=", written), func(t *testing.T) {
				w := newWorld(t)
				first, _ := w.take(w.one)
				if written {
					w.create("first", first)
				}
				damage(w)
				second, ok := w.take(w.other)
				if written && ok || !written && (!ok || w.create("first", first) || !w.create("second", second)) {
					t.Errorf("the port must go to exactly one Service (taken again: %t)", ok)
				}
			})
		}
	}

	w := newWorld(t)
	w.create("unrecorded", allocator.Grant{Values: []allocator.Value{{Text: "30000"}}})
	if _, ok := w.take(open(w.store, "30000-30000")); ok {
		t.Error("a new process trusted a bitmap that it had not checked")
	}
}

func TestDoubtKeepsAValue(t *testing.T) {
	w := newWorld(t)
	grant, _ := w.take(w.one)
	w.overwrite("/registry/services/specs/default/unreadable", []byte("garbage"))
	for range 4 {
		w.pass(w.one)
	}
	if _, ok := w.take(w.one); ok {
		t.Fatal("a value that an unreadable Service may hold was freed")
	}

	w.create("a", grant)
	w.create("b", grant)
	w.pass(w.one)
	err := w.one.Release(t.Context(), grant.Fence.Revision, grant.Values)
	if _, ok := w.take(w.one); ok || err != nil {
		t.Errorf("one of two holders freed a value (error %v)", err)
	}
}

func TestAReleaseOfUnknownOutcomeIsNotRepeated(t *testing.T) {
	w := newWorld(t)
	grant, _ := w.take(w.one)
	w.tap.around = func(_ storage.Write, commit committer) (storage.Outcome, error) {
		w.tap.around = nil
		must(commit())
		w.take(w.other)
		return storage.Outcome{}, storage.ErrOutcomeUnknown
	}
	err := w.one.Release(t.Context(), grant.Fence.Revision, grant.Values)
	if _, ok := w.take(w.one); ok || !errors.Is(err, storage.ErrOutcomeUnknown) {
		t.Errorf("the next holder lost its value: %t, and the release gave %v", ok, err)
	}
}

func TestConcurrentRequestsShareACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		wide := open(w.tap, "30000-30099")
		w.pass(wide)
		var commits atomic.Int32
		proceed := make(chan struct{})
		w.tap.around = func(_ storage.Write, commit committer) (storage.Outcome, error) {
			commits.Add(1)
			<-proceed
			return commit()
		}
		var callers sync.WaitGroup
		for range 64 {
			callers.Go(func() { w.take(wide) })
		}
		synctest.Wait()
		close(proceed)
		callers.Wait()
		if usage := wide.details(t.Context())[0].Value; commits.Load() > 2 || !strings.HasPrefix(usage, "64 used") {
			t.Errorf("64 requests took %d commits and left %s", commits.Load(), usage)
		}
	})
}

func (w world) takeAddress(b *bitmaps, ip string) (allocator.Grant, bool) {
	w.Helper()
	grant, err := b.Allocate(w.Context(), allocator.Request{
		Values: []allocator.Value{{Range: allocator.IPv4, Text: ip}},
	})
	if err != nil && !errors.Is(err, allocator.ErrTaken) {
		w.Fatal(err)
	}
	return grant, err == nil
}

func (w world) createAt(name string, grant allocator.Grant) bool {
	value := fmt.Appendf(nil, `{"kind":"Service","spec":{"clusterIP":%q}}`, grant.Values[0].Text)
	return must(w.store.Commit(w.Context(), storage.Write{
		Key: "/registry/services/specs/default/" + name, Value: value, Guard: grant.Fence,
	})).Committed
}

func TestHostsThatListARangeInDifferentPlacesGiveNoAddressTwice(t *testing.T) {
	const v4, v6, ports, ip = "10.0.0.0/24", "fd00::/120", "30000-30000", "10.0.0.9"
	for _, meanwhile := range []string{"nothing", "a pass for ports", "a pass that dies"} {
		for _, written := range []bool{false, true} {
			t.Run(fmt.Sprint(meanwhile, " written=", written), func(t *testing.T) {
				w := newWorld(t)
				a, b, twin := open(w.store, v4, ports), open(w.store, v6, v4, ports), open(w.tap, v6, v4, ports)
				w.pass(b)
				w.pass(twin)
				first, _ := w.takeAddress(a, ip)
				if written && !w.createAt("first", first) {
					t.Fatal("the first Service was not written")
				}
				if meanwhile == "a pass that dies" {
					w.tap.around = func(write storage.Write, commit committer) (storage.Outcome, error) {
						if write.Key != epochKey {
							return storage.Outcome{}, storage.ErrUnavailable
						}
						return commit()
					}
				}
				if meanwhile != "nothing" {
					if err := twin.repairer.Pass(t.Context(), twin.ranges[2]); (err != nil) != (w.tap.around != nil) {
						t.Fatalf("the pass gave %v", err)
					}
				}
				second, ok := w.takeAddress(b, ip)
				if written && ok || !written && (!ok || w.createAt("first", first) || !w.createAt("second", second)) {
					t.Errorf("the address must go to exactly one Service (taken again: %t)", ok)
				}
			})
		}
	}
}

func TestANewProcessFreesTheFirstAddressIfNoServiceHoldsIt(t *testing.T) {
	w := newWorld(t)
	start := func() *bitmaps { return open(w.store, "10.0.0.0/24", "30000-30000") }
	killed := start()
	lost, _ := w.takeAddress(killed, "10.0.0.1")
	w.takeAddress(killed, "10.0.0.2")

	next := start()
	grant, ok := w.takeAddress(next, "10.0.0.1")
	if !ok || w.createAt("late", lost) {
		t.Fatalf("the address must be free (%t), and its old grant void", ok)
	}
	if _, ok := w.takeAddress(next, "10.0.0.2"); ok {
		t.Error("another leak was freed early")
	}
	if w.pass(next); !w.createAt("kubernetes", grant) {
		t.Fatal("a later pass fenced the write")
	}
	if _, ok := w.takeAddress(start(), "10.0.0.1"); ok {
		t.Error("the address was freed from under its Service")
	}
}
