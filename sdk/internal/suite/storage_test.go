package suite_test

import (
	"context"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

// flawedStore has nothing but its flaw between the suite and a store that passes it.
type flawedStore struct {
	storage.Store
	flaw string
}

func (s flawedStore) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	switch s.flaw {
	case "never compares":
		item, _, _ := s.Get(ctx, write.Key)
		write.IfRevision = item.Revision
	case "ignores guards":
		write.Guard = storage.Guard{}
	case "never expires":
		write.TTL = 0
	}
	return s.Store.Commit(ctx, write)
}

func (s flawedStore) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	if s.flaw == "has no history" {
		request.Revision = 0
	}
	return s.Store.Range(ctx, request, yield)
}

func (s flawedStore) Watch(ctx context.Context, request storage.WatchRequest) (storage.Watcher, error) {
	watcher, err := s.Store.Watch(ctx, request)
	return flawedWatcher{watcher, s.flaw}, err
}

type flawedWatcher struct {
	storage.Watcher
	flaw string
}

func (w flawedWatcher) Next() (storage.Batch, error) {
	batch, err := w.Watcher.Next()
	events := batch.Events
	batch.Events = nil
	for _, event := range events {
		if w.flaw == "forgets previous values" {
			event.Previous = nil
		}
		if w.flaw != "hides deletions" || !event.Deleted {
			batch.Events = append(batch.Events, event)
		}
	}
	return batch, err
}

func TestTheStorageSuiteRejects(t *testing.T) {
	rejects(t, func(t *testing.T, flaw string) {
		storagetest.Run(t, func(*testing.T) storage.Store { return flawedStore{memory.New(), flaw} })
	},
		flaw{"never compares", "contract/compare and swap", "update of an absent key"},
		flaw{"ignores guards", "contract/guards", "guard must be absent"},
		flaw{"never expires", "contract/time to live", "has 0s to live"},
		flaw{"has no history", "contract/historic reads", "a range at revision"},
		flaw{"forgets previous values", "contract/watch events", "live: event 2"},
		flaw{"never compares", "contract/agrees with a model", "want no commit"},
		flaw{"ignores guards", "contract/agrees with a model", "GuardFailed true"},
		flaw{"has no history", "contract/agrees with a model", "a range at revision"},
		flaw{"hides deletions", "contract/agrees with a model", "event"},
	)
}
