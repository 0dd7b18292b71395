package storagetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const chunkBytes = 256 << 10

// chunk is a value that no store can compress.
func chunk(seed int) []byte {
	value := make([]byte, chunkBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(value)
	return value
}

// RunSpace checks a store that implements storage.Space. It must be empty, with room for 8 MiB, and
// nothing else may write to it.
func RunSpace(t *testing.T, store storage.Store) {
	s := &session{Case: suite.Begin(t), store: Connect(t, store)}
	const count = 32
	kept := s.put("kept", "value")
	var items []storage.Item
	for i := range count {
		items = append(items, s.put(fmt.Sprint("chunk", i), string(chunk(i))))
	}
	s.Must(storage.Shrink(s.Ctx, s.store))
	before, err := storage.UsageOf(s.Ctx, s.store)
	s.Must(err)
	if before.Used < count*chunkBytes || before.Size < before.Used {
		s.Fatalf("the usage is %+v with %d bytes stored", before, count*chunkBytes)
	}
	for _, item := range items {
		s.remove(item)
	}
	s.Must(s.store.Compact(s.Ctx, s.put("last", "value").Revision))
	s.Must(storage.Shrink(s.Ctx, s.store))
	after, err := storage.UsageOf(s.Ctx, s.store)
	s.Must(err)
	if min(before.Used-after.Used, before.Size-after.Size) < count*chunkBytes*9/10 {
		s.Fatalf("deleting %d bytes and shrinking took the usage from %+v to %+v", count*chunkBytes, before, after)
	}
	if got := s.get(kept.Key); got.Revision != kept.Revision || string(got.Value) != "value" {
		s.Fatalf("after shrinking, the item is %+v, want %+v", got, kept)
	}
}

// RunFull checks a store that has a quota, which should be between 2 and 16 MiB. It must be empty,
// and nothing else may write to it.
func RunFull(t *testing.T, store storage.Store) {
	s := &session{Case: suite.Begin(t), store: Connect(t, store)}
	items := s.fillUp("ordinary", false)
	reserved := s.fillUp("reserved", true)
	if len(items) == 0 || len(reserved) == 0 {
		s.Fatalf("the store took %d ordinary puts, and then %d from its reserve", len(items), len(reserved))
	}
	var last int64
	for _, item := range append(items, reserved...) {
		last = s.remove(item)
	}
	s.Must(s.store.Compact(s.Ctx, last))
	s.commit(storage.Write{Key: "again", Value: chunk(0)})
}

// fillUp puts chunks until the store is full.
func (s *session) fillUp(prefix string, useReserve bool) []storage.Item {
	s.Helper()
	var items []storage.Item
	for i := range 256 {
		key := fmt.Sprint(prefix, i)
		outcome, err := s.store.Commit(s.Ctx, storage.Write{Key: key, Value: chunk(i), UseReserve: useReserve})
		if errors.Is(err, storage.ErrFull) {
			return items
		}
		s.Must(err)
		items = append(items, storage.Item{Key: key, Revision: outcome.Revision})
	}
	s.Fatalf("the store took %d %s puts of %d bytes, and is not full", len(items), prefix, chunkBytes)
	return nil
}
