package storagetest_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAnEmptyStoreMayBeAtAnyRevision(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storage.Store {
		store := memory.New()
		if err := store.RaiseRevision(t.Context(), 7); err != nil {
			t.Fatal(err)
		}
		return store
	})
}
