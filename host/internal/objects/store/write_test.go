package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

var one = Target{Namespace: "ns", Name: "one"}

func increment(_ context.Context, current runtime.Object) (Change, error) {
	current.(*thing).Generation++
	return Change{Object: current}, nil
}

// counted increments with a claim, and records the fate of each try.
func counted(fates *[]Fate, guard func() storage.Guard) Compute {
	return func(ctx context.Context, current runtime.Object) (Change, error) {
		change, err := increment(ctx, current)
		change.Claim = Claim{
			Guard: guard(), Settle: func(_ context.Context, fate Fate) { *fates = append(*fates, fate) },
		}
		return change, err
	}
}

func noGuard() storage.Guard { return storage.Guard{} }

func readThing(t *testing.T, c *Collection) *thing {
	t.Helper()
	item, err := c.Get(t.Context(), one.Namespace, one.Name, "")
	if err != nil {
		t.Fatal(err)
	}
	object, err := c.Decode(item)
	if err != nil {
		t.Fatal(err)
	}
	return object.(*thing)
}

func TestNoConcurrentUpdateIsLost(t *testing.T) {
	c := things(memory.New())
	putThing(t, c, one.Namespace, one.Name, nil)
	var writers sync.WaitGroup
	for range 16 {
		writers.Go(func() {
			for range 25 {
				if _, err := c.Write(t.Context(), one, increment); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if got := readThing(t, c).Generation; got != 400 {
		t.Errorf("the counter is %d, want 400", got)
	}
}

func TestUnchangedAndDryRunWritesMakeNoRevision(t *testing.T) {
	backend := memory.New()
	c := things(backend)
	first := putThing(t, c, one.Namespace, one.Name, nil)
	again := putThing(t, c, one.Namespace, one.Name, nil)
	var fates []Fate
	dry, err := c.Write(t.Context(), Target{Namespace: one.Namespace, Name: one.Name, DryRun: true},
		counted(&fates, noGuard))
	if err != nil || dry.Object.(*thing).Generation != 1 || !slices.Equal(fates, []Fate{NotCommitted}) {
		t.Errorf("dry run: %+v, fates %v, %v", dry, fates, err)
	}
	revision, _ := backend.Revision(t.Context())
	if revision != 2 || first.ResourceVersion != "2" || again.ResourceVersion != "2" {
		t.Errorf("revision %d, resourceVersions %s and %s; want 2 for all", revision, first.ResourceVersion,
			again.ResourceVersion)
	}
}

// lossy applies each commit, and then claims not to know whether it did.
type lossy struct{ storage.Store }

func (l lossy) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	_, _ = l.Store.Commit(ctx, write)
	return storage.Outcome{}, errors.Join(storage.ErrOutcomeUnknown, storage.ErrUnavailable)
}

func TestUnknownOutcomeIsNeitherRepeatedNorRetryable(t *testing.T) {
	backend := memory.New()
	putThing(t, things(backend), one.Namespace, one.Name, nil)
	var fates []Fate
	_, err := things(lossy{backend}).Write(t.Context(), one, counted(&fates, noGuard))
	if _, retry := apierrors.SuggestsClientDelay(err); !apierrors.IsTimeout(err) || retry {
		t.Errorf("got %#v, want a 504 with no retry hint", err)
	}
	if got := readThing(t, things(backend)).Generation; got != 1 || !slices.Equal(fates, []Fate{Unknown}) {
		t.Errorf("applied %d times with fates %v", got, fates)
	}
}

func TestFailedGuardComputesAgain(t *testing.T) {
	c := things(memory.New())
	putThing(t, c, one.Namespace, one.Name, nil)
	var fates []Fate
	staleOnce := func() storage.Guard { return storage.Guard{Key: "/epoch", Revision: int64(1 - len(fates))} }
	if _, err := c.Write(t.Context(), one, counted(&fates, staleOnce)); err != nil {
		t.Fatal(err)
	}
	if got := readThing(t, c).Generation; got != 1 || !slices.Equal(fates, []Fate{NotCommitted, Committed}) {
		t.Errorf("applied %d times with fates %v", got, fates)
	}
}

func TestPreconditionsAreCheckedOnEveryTry(t *testing.T) {
	c := things(memory.New())
	version := putThing(t, c, one.Namespace, one.Name, nil).ResourceVersion
	target := Target{
		Namespace: one.Namespace, Name: one.Name,
		Preconditions: &metav1.Preconditions{UID: ptr.To[types.UID]("uid"), ResourceVersion: &version},
	}
	_, err := c.Write(t.Context(), target, func(ctx context.Context, current runtime.Object) (Change, error) {
		putThing(t, c, one.Namespace, one.Name, map[string]string{"raced": "yes"})
		return increment(ctx, current)
	})
	if !apierrors.IsConflict(err) || readThing(t, c).Generation != 0 {
		t.Errorf("got %v, want a conflict and no change", err)
	}
}

func TestNamesCannotLeaveTheirPlace(t *testing.T) {
	c := things(memory.New())
	for _, target := range []Target{{Namespace: "ns", Name: "a/b"}, {Namespace: "ns", Name: ".."},
		{Namespace: "a/b", Name: "c"}, {Name: "c"}, {Namespace: "ns"}} {
		if _, err := c.Write(t.Context(), target, increment); !apierrors.IsBadRequest(err) {
			t.Errorf("%+v: got %v", target, err)
		}
	}
}

func TestUnreadableValueIsNamedAndCanBeRemoved(t *testing.T) {
	backend := memory.New()
	c := things(backend)
	putThing(t, c, "ns", "sound", nil)
	rubbish := storage.Write{Key: "/registry/things/ns/one", Value: []byte("rubbish")}
	if _, err := backend.Commit(t.Context(), rubbish); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Write(t.Context(), one, increment); err == nil ||
		!strings.Contains(err.Error(), "/registry/things/ns/one") {
		t.Errorf("got %v, want the key named", err)
	}
	if err := c.RemoveUnreadable(t.Context(), Target{Namespace: "ns", Name: "sound"}); !apierrors.IsConflict(err) {
		t.Errorf("removing a sound object: %v", err)
	}
	if err := c.RemoveUnreadable(t.Context(), one); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Get(t.Context(), one.Namespace, one.Name, ""); !apierrors.IsNotFound(err) {
		t.Errorf("after removal: %v", err)
	}
}

type kindlessCodec struct{ thingCodec }

func (kindlessCodec) Decode(data []byte) (runtime.Object, error) {
	return nil, runtime.NewMissingKindErr(string(data))
}

func TestDecodeErrorDoesNotQuoteTheValue(t *testing.T) {
	c := things(memory.New())
	c.kind.Codec = kindlessCodec{}
	if _, err := c.Decode(storage.Item{Key: "/k", Value: []byte(`{"password":"swordfish"}`)}); err == nil ||
		strings.Contains(err.Error(), "swordfish") {
		t.Errorf("got %v", err)
	}
}
