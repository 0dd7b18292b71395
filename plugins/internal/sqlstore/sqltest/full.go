package sqltest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// DeletesPassPuts deletes and marks keys among puts of a value for which the database has no room.
func DeletesPassPuts(t *testing.T, store storage.Store, tooMuch []byte) {
	var deletes []storage.Write
	for i := range 32 {
		key := fmt.Sprint("doomed/", i)
		deletes = append(deletes, storage.Write{Key: key, IfRevision: Create(t, store, key), Delete: true})
	}
	var group sync.WaitGroup
	for _, write := range deletes {
		group.Go(func() {
			outcome, err := store.Commit(t.Context(), storage.Write{Key: write.Key + "/new", Value: tooMuch})
			if !errors.Is(err, storage.ErrFull) {
				t.Errorf("a put with no room: %+v, %v", outcome, err)
			}
		})
		for _, urgent := range []storage.Write{write, {Key: write.Key + "/marked", UseReserve: true}} {
			group.Go(func() {
				if outcome, err := store.Commit(t.Context(), urgent); err != nil || !outcome.Committed {
					t.Errorf("%+v beside such puts: %+v, %v", urgent, outcome, err)
				}
			})
		}
	}
	group.Wait()
}
