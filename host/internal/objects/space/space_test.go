package space

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

const (
	quota, reserve = 16 << 20, 2 << 20
	chunk          = 512 << 10
	promise        = 10 * time.Second
)

// bounded is a store with a quota. One that is mute tells no usage, like a plugin on the released SDK.
type bounded struct {
	*memory.Store
	mute  bool
	scans atomic.Int64
	// afterPage runs once, in the middle of a scan.
	afterPage func()
}

func (b *bounded) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	usage, _ := b.Store.Usage(ctx)
	if write.UseReserve {
		usage.Used -= reserve
	}
	if !write.Delete && usage.Used+int64(len(write.Value)) > quota {
		return storage.Outcome{}, storage.ErrFull
	}
	return b.Store.Commit(ctx, write)
}

func (b *bounded) Usage(ctx context.Context) (storage.Usage, error) {
	if b.mute {
		return storage.Usage{}, storage.ErrUnsupported
	}
	usage, err := b.Store.Usage(ctx)
	usage.Quota = quota
	return usage, err
}

func (b *bounded) Shrink(context.Context) error {
	if b.mute {
		return storage.ErrUnsupported
	}
	return nil
}

func (b *bounded) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	if request.Span != storage.Prefix("/registry/") {
		return b.Store.Range(ctx, request, yield)
	}
	b.scans.Add(1)
	time.Sleep(10 * time.Millisecond)
	return b.Store.Range(ctx, request, func(page storage.Page) error {
		if interfere := b.afterPage; interfere != nil {
			b.afterPage = nil
			interfere()
		}
		return yield(page)
	})
}

// rig runs a keeper on a fake clock.
type rig struct {
	*testing.T
	backend *bounded
	keeper  *Keeper
	store   storage.Store
	log     bytes.Buffer
	stop    func()
}

func run(t *testing.T, mute bool, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, backend: &bounded{Store: memory.New(), mute: mute}}
		r.restart()
		defer func() { r.stop() }()
		test(r)
	})
}

func (r *rig) restart() {
	if r.stop != nil {
		r.stop()
	}
	layout, err := stored.NewLayout(plugin.Env{
		StoragePrefix: "/registry", Resources: []plugin.Resource{{Plural: "pods", KeyPrefix: "pods/"}},
	})
	r.must(err)
	keeper := New(r.backend, layout, hclog.New(&hclog.LoggerOptions{Output: &r.log}))
	r.keeper, r.store = keeper, keeper.Observe(r.backend)
	ctx, cancel := context.WithCancel(r.Context())
	go func() { _ = keeper.Run(ctx) }()
	synctest.Wait()
	r.stop = func() {
		cancel()
		time.Sleep(patience) // A count may be running.
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func pod(i int) string { return fmt.Sprint("/registry/pods/a/", i) }

func (r *rig) write(write storage.Write) error {
	item, _, _ := r.store.Get(r.Context(), write.Key)
	write.IfRevision = item.Revision
	_, err := r.store.Commit(r.Context(), write)
	return err
}

func (r *rig) put(key string, size int) error {
	return r.write(storage.Write{Key: key, Value: make([]byte, size)})
}

func (r *rig) remove(key string) { r.must(r.write(storage.Write{Key: key, Delete: true})) }

// fill returns how many pods it took.
func (r *rig) fill() (count int) {
	for r.put(pod(count), chunk) == nil {
		count++
	}
	return count
}

func (r *rig) revision() int64 {
	revision, err := r.store.Revision(r.Context())
	r.must(err)
	return revision
}

func (r *rig) keeps(revision int64) bool {
	request := storage.RangeRequest{Span: storage.Single("any"), Revision: revision}
	return r.store.Range(r.Context(), request, func(storage.Page) error { return nil }) == nil
}

func TestWritesResumeSoonAfterADeletion(t *testing.T) {
	for _, mute := range []bool{false, true} {
		run(t, mute, func(r *rig) {
			r.fill()
			time.Sleep(time.Hour)
			r.remove(pod(0))
			time.Sleep(promise)
			r.must(r.put("/registry/pods/a/new", chunk))
		})
	}
}

func TestRoomThatWasMadeBeforeTheStartIsFound(t *testing.T) {
	run(t, false, func(r *rig) {
		r.stop()
		r.must(r.backend.RaiseRevision(r.Context(), 1<<50))
		r.fill()
		r.remove(pod(0))
		r.restart()
		time.Sleep(promise)
		r.must(r.put(pod(0), chunk))
	})
}

func TestHistoryThatWouldFreeLittleIsKept(t *testing.T) {
	run(t, false, func(r *rig) {
		r.fill()
		for range 100 {
			r.must(r.write(storage.Write{Key: "/registry/leases/a", Value: make([]byte, 500), UseReserve: true}))
			if err := r.put("/registry/pods/a/new", chunk); !errors.Is(err, storage.ErrFull) {
				r.Fatalf("a put gave %v", err)
			}
			time.Sleep(3 * time.Second)
		}
		if !r.keeps(1) {
			r.Error("the history was compacted")
		}
	})
}

func TestHistoryIsKeptOnceThereIsRoom(t *testing.T) {
	for _, mute := range []bool{false, true} {
		run(t, mute, func(r *rig) {
			count := r.fill()
			for i := range count {
				r.remove(pod(i))
			}
			time.Sleep(promise)
			r.must(r.put(pod(0), chunk))
			time.Sleep(promise)
			before := r.revision()
			r.remove(pod(0))
			time.Sleep(time.Hour)
			if !r.keeps(before) {
				r.Error("the history was compacted")
			}
		})
	}
}

func TestOnlyTheOldestHistoryGoes(t *testing.T) {
	run(t, false, func(r *rig) {
		for r.put(pod(0), chunk) == nil {
		}
		middle := r.revision() / 2
		time.Sleep(promise)
		if r.keeps(2) || !r.keeps(middle) {
			r.Errorf("the first revision is kept: %t, and the middle one: %t", r.keeps(2), r.keeps(middle))
		}
		r.must(r.put(pod(0), chunk))
	})
}

func TestMarksOutnumberingTheReserveAreAllTaken(t *testing.T) {
	run(t, false, func(r *rig) {
		for i := range r.fill() {
			r.must(r.write(storage.Write{Key: pod(i), Value: make([]byte, chunk+100), UseReserve: true}))
		}
	})
}

func TestABackupKeepsItsRevision(t *testing.T) {
	run(t, false, func(r *rig) {
		r.fill()
		held := r.revision()
		release := r.keeper.Hold(held)
		r.remove(pod(0))
		time.Sleep(time.Minute)
		if _, err := r.keeper.Compact(r.Context()); !errors.Is(err, ErrHeld) || !r.keeps(held) {
			r.Fatalf("a compaction gave %v, and the revision is kept: %t", err, r.keeps(held))
		}
		release()
		time.Sleep(promise)
		r.must(r.put(pod(0), chunk))
	})
}

func TestCompactSaysWhatItDid(t *testing.T) {
	for _, mute := range []bool{false, true} {
		run(t, mute, func(r *rig) {
			r.must(r.put(pod(0), chunk))
			r.remove(pod(0))
			want := Compacted{Revision: 3}
			if !mute {
				want.Shrunk, want.SizeBefore = true, int64(chunk+2*len(pod(0)))
			}
			if got, err := r.keeper.Compact(r.Context()); err != nil || got != want || r.keeps(2) {
				r.Errorf("got %+v, %v, want %+v", got, err, want)
			}
		})
	}
}

func TestTheWarningComesOnceFromFourFifths(t *testing.T) {
	run(t, false, func(r *rig) {
		for i := range 25 {
			r.must(r.put(pod(i), chunk))
		}
		time.Sleep(promise)
		if report := r.keeper.Report(); report.Warning != "" || r.backend.scans.Load() != 0 {
			r.Fatalf("at 78%% the report is %+v, after %d scans", report, r.backend.scans.Load())
		}
		r.must(r.put(pod(25), chunk))
		time.Sleep(time.Hour)
		r.stop()
		if got := r.keeper.Report().Warning; !strings.HasPrefix(got, "the store is 81% full") {
			r.Errorf("the warning is %q", got)
		}
		if log := r.log.String(); strings.Count(log, "[WARN]") != 1 || !strings.Contains(log, "pods 13.0 MiB") {
			r.Errorf("the log is %s", log)
		}
	})
}

func TestTheCensusFollowsTheStoreWithOneScan(t *testing.T) {
	run(t, false, func(r *rig) {
		random, sizes := rand.New(rand.NewPCG(1, 2)), map[string]int{}
		r.must(r.put("/registry/bulkhead/own", 10))
		for i := range 50 {
			r.must(r.put(pod(i), 1000))
		}
		for range 30 {
			for range random.IntN(20) {
				key := fmt.Sprint("/registry/shop.example/carts/", random.IntN(10))
				if sizes[key] > 0 && random.IntN(3) == 0 {
					r.remove(key)
					delete(sizes, key)
				} else {
					sizes[key] = 1 + random.IntN(1000)
					r.must(r.put(key, sizes[key]))
				}
			}
			want := []Resource{{"pods", 50, 50_000}, {Name: "carts.shop.example", Objects: int64(len(sizes))}}
			for _, size := range sizes {
				want[1].Bytes += int64(size)
			}
			r.wantResources(want[:1+min(len(sizes), 1)]...)
			time.Sleep(time.Minute)
		}
		if scans := r.backend.scans.Load(); scans != 1 {
			r.Errorf("the store was scanned %d times", scans)
		}
	})
}

func (r *rig) wantResources(want ...Resource) {
	r.Helper()
	r.keeper.Measure(r.Context())
	if got := r.keeper.Report().Resources; !slices.Equal(got, want) {
		r.Fatalf("the resources are %v, want %v", got, want)
	}
}

func TestTheCensusOutlastsCompactions(t *testing.T) {
	run(t, false, func(r *rig) {
		for i := range 8 {
			r.must(r.put(pod(i), chunk))
		}
		removeAndCompact := func(i int) {
			r.remove(pod(i))
			r.must(r.store.Compact(r.Context(), r.revision()))
		}
		r.backend.afterPage = func() { removeAndCompact(7) }
		r.wantResources(Resource{"pods", 7, 7 * chunk})
		removeAndCompact(6)
		r.wantResources(Resource{"pods", 7, 7 * chunk}) // It is too soon for another scan.
		time.Sleep(time.Second)
		r.wantResources(Resource{"pods", 6, 6 * chunk})
		removeAndCompact(5)
		time.Sleep(time.Second)
		r.wantResources(Resource{"pods", 5, 5 * chunk})
	})
}
