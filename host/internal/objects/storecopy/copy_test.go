package storecopy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

const event = "/registry/events/default/e"

var errInjected = errors.New("injected failure")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("error %v, want %q", err, want)
	}
}

func empty() Keyspace { return Keyspace{Store: memory.New(), Prefix: "/registry"} }

func (k Keyspace) put(t *testing.T, key, value string, ttl time.Duration) {
	t.Helper()
	_, err := k.commit(t.Context(), storage.Write{
		Key: key, IfRevision: k.get(t, key).Revision, Value: []byte(value), TTL: ttl,
	})
	check(t, err)
}

func (k Keyspace) remove(t *testing.T, key string) {
	t.Helper()
	_, err := k.commit(t.Context(), storage.Write{Key: key, IfRevision: k.get(t, key).Revision, Delete: true})
	check(t, err)
}

func (k Keyspace) get(t *testing.T, key string) storage.Item {
	t.Helper()
	item, _, err := k.Store.Get(t.Context(), key)
	check(t, err)
	return item
}

func (k Keyspace) revision(t *testing.T) int64 {
	t.Helper()
	revision, err := k.Store.Revision(t.Context())
	check(t, err)
	return revision
}

// dump reads by the contract alone, so it shows the mark too.
func (k Keyspace) dump(t *testing.T) (values map[string]string, oldest int64) {
	t.Helper()
	values, oldest = map[string]string{}, k.revision(t)
	check(t, k.Store.Range(t.Context(), storage.RangeRequest{Span: k.span()}, func(page storage.Page) error {
		for _, item := range page.Items {
			values[item.Key], oldest = string(item.Value), min(oldest, item.Revision)
		}
		return nil
	}))
	return values, oldest
}

func filled(t *testing.T, objects int) Keyspace {
	k := empty()
	check(t, k.Store.RaiseRevision(t.Context(), 500))
	k.put(t, "/registry/apiservices/before-the-mark", "", 0)
	k.put(t, "/registry-of-another-server/a", "not ours", 0)
	k.put(t, event, "event", time.Hour)
	for i := range objects {
		k.put(t, fmt.Sprintf("/registry/secrets/\xff\x00%04d", i), fmt.Sprint(i), 0)
	}
	return k
}

func copyOf(t *testing.T, source, target Keyspace) Copy {
	return Copy{Command: "migrate", Source: source.At(0), Target: target, Above: source.revision(t),
		Identity: Identity{Cluster: NextCopy("c")}, HandOver: func() error { return nil }, Progress: func(Progress) {}}
}

func wantCopied(t *testing.T, source, target Keyspace) {
	t.Helper()
	want, _ := source.dump(t)
	got, oldest := target.dump(t)
	if identity, err := target.Identity(t.Context()); err != nil || identity.ID != "c" {
		t.Errorf("the target's identity is %+v, %v", identity, err)
	}
	delete(got, target.IdentityKey())
	if !maps.Equal(got, want) {
		t.Fatalf("the target holds %q, want %q", got, want)
	}
	if oldest <= source.revision(t) {
		t.Errorf("a copied key has revision %d, and the source is at %d", oldest, source.revision(t))
	}
	left, err := target.Store.TimeToLive(t.Context(), event)
	if err != nil || left < 50*time.Minute || left > time.Hour+ttlRounding {
		t.Errorf("the event has %s left (%v), want about an hour", left, err)
	}
	watcher, err := target.Store.Watch(t.Context(), storage.WatchRequest{
		Span: target.span(), After: source.revision(t),
	})
	if err == nil {
		defer watcher.Close()
		_, err = watcher.Next()
	}
	if !errors.Is(err, storage.ErrCompacted) {
		t.Errorf("a watch from the source's revision gave %v, want ErrCompacted", err)
	}
}

// hooked calls hook before and after each call, and fails the call with its error.
type hooked struct {
	storage.Store
	hook func(method string) error
}

func (h hooked) around(method string, call func() error) error {
	if err := h.hook(method); err != nil {
		return err
	}
	return errors.Join(call(), h.hook(method))
}

func (h hooked) Get(ctx context.Context, key string) (item storage.Item, revision int64, err error) {
	err = h.around("Get", func() error { item, revision, err = h.Store.Get(ctx, key); return err })
	return item, revision, err
}

func (h hooked) Commit(ctx context.Context, write storage.Write) (outcome storage.Outcome, err error) {
	err = h.around("Commit", func() error { outcome, err = h.Store.Commit(ctx, write); return err })
	return outcome, err
}

func (h hooked) TimeToLive(ctx context.Context, key string) (left time.Duration, err error) {
	err = h.around("TimeToLive", func() error { left, err = h.Store.TimeToLive(ctx, key); return err })
	return left, err
}

func (h hooked) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	return h.around("Range", func() error { return h.Store.Range(ctx, request, yield) })
}

func (h hooked) Compact(ctx context.Context, revision int64) error {
	return h.around("Compact", func() error { return h.Store.Compact(ctx, revision) })
}

func (h hooked) RaiseRevision(ctx context.Context, revision int64) error {
	return h.around("RaiseRevision", func() error { return h.Store.RaiseRevision(ctx, revision) })
}

func (k Keyspace) with(hook func(method string) error) Keyspace {
	return Keyspace{Store: hooked{k.Store, hook}, Prefix: k.Prefix}
}

func TestCopyKeepsItsKeysAndLeavesTheSource(t *testing.T) {
	source, target := filled(t, 2500), empty()
	before := source.revision(t)
	job, done := copyOf(t, source, target), map[string]int64{}
	job.Progress = func(progress Progress) {
		if progress.Done {
			done[progress.Stage] = progress.Keys
		}
	}
	check(t, job.Run(t.Context()))
	wantCopied(t, source, target)
	if want := map[string]int64{"copied": 2502, "compared": 2502}; !maps.Equal(done, want) {
		t.Errorf("progress %v, want %v", done, want)
	}
	if source.revision(t) != before || target.get(t, "/registry-of-another-server/a").Revision != 0 {
		t.Error("the source was written, or a key outside the prefix was copied")
	}
}

func TestSecondRunCompletesAFailureAtAnyStep(t *testing.T) {
	for _, overStale := range []bool{false, true} {
		marked := 0
		for failAt := int64(1); ; failAt++ {
			source, target := filled(t, 4), empty()
			var staleAt int64
			if overStale {
				target.put(t, "/registry/secrets/old", "stale", 0)
				staleAt = target.revision(t)
			}
			untouched, _ := target.dump(t)
			var steps atomic.Int64
			step := func(string) error {
				if steps.Add(1) == failAt {
					return errInjected
				}
				return nil
			}
			handedOver := false
			first := copyOf(t, source.with(step), target.with(step))
			first.StaleAt = staleAt
			first.HandOver = func() error {
				err := step("")
				handedOver = err == nil
				return err
			}
			err := first.Run(t.Context())
			if steps.Load() < failAt {
				check(t, err)
				break
			}
			if !errors.Is(err, errInjected) {
				t.Fatalf("step %d: the failure became %v", failAt, err)
			}

			if handedOver {
				identity, err := target.Identity(t.Context())
				check(t, err)
				_, err = target.Conclude(t.Context(), identity)
				check(t, err)
				wantCopied(t, source, target)
				continue
			}
			if errors.Is(target.Servable(t.Context()), ErrUnfinished) {
				marked++
			} else if now, _ := target.dump(t); !maps.Equal(now, untouched) {
				t.Fatalf("step %d: a host would serve %q", failAt, now)
			}
			// The source was served again before the second run.
			source.remove(t, "/registry/apiservices/before-the-mark")
			check(t, source.Store.RaiseRevision(t.Context(), 900))
			second := copyOf(t, source, target)
			second.StaleAt = staleAt
			check(t, second.Run(t.Context()))
			wantCopied(t, source, target)
		}
		if marked < 20 {
			t.Errorf("only %d failures left a marked target", marked)
		}
	}
}

func TestUncomparedCopyIsNeitherConcludedNorRead(t *testing.T) {
	target := filled(t, 1)
	check(t, target.writeMark(t.Context(), &mark{Command: "restore"}))
	if concluded, err := target.Conclude(t.Context(), Identity{}); concluded || err != nil {
		t.Errorf("Conclude = %t, %v", concluded, err)
	}
	_, err := target.Readable(t.Context())
	wantError(t, err, "'bulkhead storage restore' again")
	_, err = empty().Readable(t.Context())
	wantError(t, err, "holds nothing under /registry")
}

func TestOccupiedTargetIsLeftAlone(t *testing.T) {
	source, target := filled(t, 1), empty()
	target.put(t, "/registry/secrets/old", "", 0)
	staleAt := target.revision(t)
	target.put(t, "/registry/secrets/new", "", 0)
	before := target.revision(t)
	for _, allowed := range []int64{0, staleAt} {
		job := copyOf(t, source, target)
		job.StaleAt = allowed
		if err := job.Run(t.Context()); !errors.Is(err, ErrOccupied) || target.revision(t) != before {
			t.Errorf("StaleAt %d: %v, and the revision went from %d to %d", allowed, err, before, target.revision(t))
		}
	}
}

func TestTargetThatCannotBeRaised(t *testing.T) {
	source, target := filled(t, 1), empty()
	job := copyOf(t, source, target.with(func(method string) error {
		if method == "RaiseRevision" {
			return fmt.Errorf("%w: use etcdutl", storage.ErrUnsupported)
		}
		return nil
	}))
	job.Reach = 1001
	err := job.Run(t.Context())
	wantError(t, err, "N = 1000,")
	wantError(t, err, "use etcdutl")
	if target.revision(t) != 1 {
		t.Error("the refused target was written")
	}
	check(t, target.Store.RaiseRevision(t.Context(), job.Above))
	check(t, job.Run(t.Context()))
	wantCopied(t, source, target)
}

func TestComparison(t *testing.T) {
	const object = "/registry/apiservices/before-the-mark"
	const brief = "/registry/events/default/brief"
	for name, c := range map[string]struct {
		tamper func(source, target Keyspace)
		want   string
	}{
		"changed":           {func(_, k Keyspace) { k.put(t, object, "x", 0) }, "has another value"},
		"lost":              {func(_, k Keyspace) { k.remove(t, object) }, "is missing"},
		"lost early":        {func(_, k Keyspace) { k.remove(t, event) }, "is missing"},
		"lost TTL":          {func(_, k Keyspace) { k.put(t, event, "event", 0) }, "expires on one side"},
		"extra first":       {func(_, k Keyspace) { k.put(t, "/registry/a", "", 0) }, "only in the target"},
		"extra last":        {func(_, k Keyspace) { k.put(t, "/registry/z", "", 0) }, "only in the target"},
		"added to source":   {func(k, _ Keyspace) { k.put(t, "/registry/z", "", 0) }, "is missing"},
		"expired in source": {func(k, _ Keyspace) { k.remove(t, event) }, ""},
		"expired in target": {func(k, _ Keyspace) { k.put(t, brief, "", time.Second) }, ""},
	} {
		source, target := filled(t, 1), empty()
		job := copyOf(t, source, target)
		job.Progress = func(progress Progress) {
			if progress.Done && progress.Stage == "copied" {
				c.tamper(source, target)
			}
		}
		err := job.Run(t.Context())
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: error %v, want %q", name, err, c.want)
		}
		if servable := target.Servable(t.Context()) == nil; servable != (c.want == "") {
			t.Errorf("%s: servable is %t", name, servable)
		}
	}
}

func TestSecondRunFencesOffTheFirst(t *testing.T) {
	source, target := filled(t, 3), empty()
	first := copyOf(t, source, target)
	first.Source = func(ctx context.Context, visit func(Entry) error) error {
		check(t, copyOf(t, source, target).Run(ctx))
		return visit(Entry{Key: "/registry/late"})
	}
	if err := first.Run(t.Context()); !errors.Is(err, errTakenOver) {
		t.Errorf("the first run gave %v", err)
	}
	wantCopied(t, source, target)
}

func TestReadingAtARevisionMakesNoExpiredKeyPermanent(t *testing.T) {
	source := filled(t, 0)
	revision := source.revision(t)
	source.remove(t, event)
	source.remove(t, "/registry/apiservices/before-the-mark")
	source.put(t, "/registry/later", "", 0)
	var keys []string
	check(t, source.At(revision)(t.Context(), func(entry Entry) error {
		keys = append(keys, entry.Key)
		return nil
	}))
	if len(keys) != 1 || keys[0] != "/registry/apiservices/before-the-mark" {
		t.Errorf("read %q", keys)
	}
}
