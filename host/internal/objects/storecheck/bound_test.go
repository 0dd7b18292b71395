package storecheck

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

var (
	plain   = storage.Write{Key: "/registry/plain"}
	guarded = storage.Write{Key: "/registry/guarded", Guard: storage.Guard{Key: "/registry/absent"}}
)

func (h *host) wantAcknowledged(t *testing.T, write storage.Write) {
	t.Helper()
	if outcome, err := h.Commit(t.Context(), write); err != nil || !outcome.Committed {
		t.Errorf("writing %s gave %+v, %v", write.Key, outcome, err)
	}
}

func TestHostsThatRaceAtAFirstStartAgree(t *testing.T) {
	for range 20 {
		store := holding(t)
		hosts := []*host{newHost(t, store), newHost(t, store), newHost(t, store)}
		var starts sync.WaitGroup
		for _, h := range hosts {
			starts.Go(func() {
				err := errors.Join(h.Admit(t.Context(), false), h.Settle(t.Context()))
				_, made := h.Commit(t.Context(), storage.Write{Key: namespaceKey, Value: []byte(`{"metadata":{"uid":"u"}}`)})
				wantError(t, errors.Join(err, made), "")
			})
		}
		starts.Wait()
		for _, h := range hosts {
			if got := h.recordedCluster(t); got.ID == "" || got != hosts[0].recordedCluster(t) {
				t.Fatalf("one host has %v, and another %v", got, hosts[0].recordedCluster(t))
			}
		}
	}
}

// Every first call is tried, since each must notice by itself.
func TestNoCallIsAnsweredFromASwappedStore(t *testing.T) {
	calls := map[string]func(context.Context, *host) error{
		"commit":   func(ctx context.Context, h *host) error { _, err := h.Commit(ctx, plain); return err },
		"get":      func(ctx context.Context, h *host) error { _, _, err := h.Get(ctx, plain.Key); return err },
		"revision": func(ctx context.Context, h *host) error { _, err := h.Revision(ctx); return err },
		"compact":  func(ctx context.Context, h *host) error { return h.Compact(ctx, 1) },
		"range": func(ctx context.Context, h *host) error {
			return h.Range(ctx, storage.RangeRequest{}, func(storage.Page) error { return errors.New("a page") })
		},
	}
	for name, call := range calls {
		// The other cluster's identity has the same revision as this one's.
		for want, other := range map[string]storage.Store{
			"holds no cluster": holding(t), "was expected": startHost(t, holding(t)).link.Store,
		} {
			own := holding(t)
			h, before := startHost(t, own), revisionOf(t, other)
			h.link.Store = other
			err := call(t.Context(), h)
			wantError(t, err, want)
			if !errors.Is(err, storage.ErrUnavailable) || h.Settle(t.Context()) == nil || revisionOf(t, other) != before {
				t.Errorf("%s gave %v, or the other store was written", name, err)
			}
			if ended := h.ended.Load() != nil; ended != (before > 1) {
				t.Errorf("%s: ended is %t on a store that %s", name, ended, want)
			}
			h.link.Store = own
			check(t, h.Settle(t.Context()))
			h.wantAcknowledged(t, plain)
		}
	}
}

func TestNoWriteIsAcknowledgedAfterAFence(t *testing.T) {
	large := storage.Write{Key: "/registry/large", Value: []byte("just under the limit")}
	tight := func(write storage.Write) error {
		if write.Key == large.Key && write.Guard.Key != "" {
			return storage.ErrTooLarge
		}
		return nil
	}
	for _, write := range []storage.Write{plain, guarded, large} {
		store := holding(t)
		h, keys := startHost(t, store), keysOf(store)
		h.link.intercept = tight
		h.wantAcknowledged(t, write)
		item, _, err := h.Get(t.Context(), write.Key)
		check(t, err)
		write.IfRevision = item.Revision

		// The fence falls at the last moment: after all that the host checks, and before its commit.
		h.link.intercept = func(write storage.Write) error {
			if err := tight(write); err != nil {
				return err
			}
			identity, err := keys.Identity(t.Context())
			return errors.Join(err, keys.SetFence(t.Context(), identity, storecopy.Fence{Migration: "m", To: "sqlite"}))
		}
		_, err = h.Commit(t.Context(), write)
		wantError(t, err, "stale since a migration")
		now, _, _ := store.Get(t.Context(), write.Key)
		if applied := now.Revision != item.Revision; applied != errors.Is(err, storage.ErrOutcomeUnknown) {
			t.Errorf("%s: applied is %t after %v", write.Key, applied, err)
		}
		if h.ended.Load() == nil {
			t.Errorf("%s: the host goes on", write.Key)
		}
	}
}

func TestARunningHostWaitsOutARestoreAndFollowsIt(t *testing.T) {
	store := holding(t)
	h := startHost(t, store)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	periods := make(chan context.Context)
	go h.While(ctx, func(period context.Context) { periods <- period })
	first := <-periods

	next := storecopy.NextCopy(h.Cluster())
	check(t, storecopy.Copy{
		Command: "restore", Target: keysOf(store), Identity: storecopy.Identity{Cluster: next},
		Progress: func(storecopy.Progress) {},
		Source: func(context.Context, func(storecopy.Entry) error) error {
			_, err := h.Commit(ctx, plain)
			wantError(t, err, "can't be served")
			return nil
		},
		HandOver: func() error {
			wantError(t, h.Settle(ctx), "can't be served")
			return nil
		},
	}.Run(ctx))
	<-first.Done()
	check(t, h.Settle(ctx))
	<-periods
	h.wantAcknowledged(t, plain)
	if got := h.recordedCluster(t); got != next || h.ended.Load() != nil {
		t.Errorf("the host has recorded %v, want %v, or has ended", got, next)
	}
}

func TestAFullStoreIsServedAndGainsItsIdentityLater(t *testing.T) {
	store := holding(t, namespaceKey, `{"metadata":{"uid":"u"}}`, plain.Key, "")
	h := newHost(t, store)
	h.link.intercept = func(write storage.Write) error {
		if !write.Delete {
			return storage.ErrFull
		}
		return nil
	}
	check(t, h.Admit(t.Context(), false))
	check(t, h.Settle(t.Context()))
	h.wantAcknowledged(t, storage.Write{Key: plain.Key, IfRevision: revisionOf(t, store), Delete: true})
	h.link.intercept = nil
	check(t, h.Settle(t.Context()))
	identity, err := keysOf(store).Identity(t.Context())
	if err != nil || identity.Revision == 0 || identity.ID != "u" || h.recordedCluster(t).ID != "u" {
		t.Errorf("the store has %+v, %v, and the directory %v", identity, err, h.recordedCluster(t))
	}
}

func TestARewindToBeforeTheIdentityIsOutrun(t *testing.T) {
	snapshot := func() storage.Store { return holding(t, namespaceKey, `{"metadata":{"uid":"u"}}`) }
	for name, meet := range map[string]func(*host) error{
		"running":   func(h *host) error { return h.Settle(t.Context()) },
		"a restart": func(h *host) error { return h.Vet(t.Context(), h.link, shared, false) },
		"a start":   func(h *host) error { return Bind(h.options).Admit(t.Context(), false) },
	} {
		h := startHost(t, snapshot())
		if revision := revisionOf(t, h); revision > 10 {
			t.Errorf("%s: the first start raised the revision to %d", name, revision)
		}
		h.link.Store = snapshot()
		wantError(t, h.Vet(t.Context(), h.link, shared, true), "another copy")
		check(t, meet(h))
		if revision := revisionOf(t, h.link); revision < 1e15 {
			t.Errorf("%s: the store is served at revision %d", name, revision)
		}
	}
}

func TestOnlyARestartFollowsANewerCopy(t *testing.T) {
	h := startHost(t, holding(t, identityKey, `{"format":1,"id":"a"}`))
	newer := holding(t, identityKey, `{"format":1,"id":"a","since":5}`)
	wantError(t, h.Vet(t.Context(), newer, shared, false), "")
	wantError(t, h.Vet(t.Context(), newer, shared, true), "another copy of cluster a")
	wantError(t, h.Vet(t.Context(), holding(t), shared, false), "cluster a was expected")
}

// wentBack is a store whose plugin tells its identity, and refuses its history.
type wentBack struct{ storage.Store }

func (wentBack) Revision(context.Context) (int64, error) { return 0, errors.New("gone back too far") }

func TestAProcessThatRefusesItsHistoryDoesNotTakeCharge(t *testing.T) {
	store := holding(t)
	wantError(t, startHost(t, store).Vet(t.Context(), wentBack{store}, shared, true), "gone back too far")
}
