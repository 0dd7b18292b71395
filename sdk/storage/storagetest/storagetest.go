// Package storagetest checks that a store keeps the storage contract.
package storagetest

import (
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

var cases = []struct {
	name string
	run  func(*session)
}{
	{"expiry", expiry},
	{"expiry of many keys", expiryOfManyKeys},
	{"time to live", timeToLive},
	{"compare and swap", compareAndSwap},
	{"guards", guards},
	{"invalid requests", invalidRequests},
	{"large values", largeValues},
	{"ended context", endedContext},
	{"concurrent writers", concurrentWriters},
	{"bytewise keys", bytewiseKeys},
	{"paging", paging},
	{"historic reads", historicReads},
	{"range is a snapshot", rangeIsASnapshot},
	{"compaction", compaction},
	{"raise revision", raiseRevision},
	{"watch events", watchEvents},
	{"watch from the future", watchFromTheFuture},
	{"watch progress", watchProgress},
	{"watch ends", watchEnds},
	{"unread watcher", unreadWatcher},
	{"watch and compaction", watchAndCompaction},
	{"agrees with a model", agreesWithModel},
}

// Run runs the suite, as parallel subtests that have all ended when it returns. Each calls open for
// an empty store that nothing else writes to or compacts, and reaches it as Bulkhead would: through
// storage.Dial and a socket. open should release the store with t.Cleanup.
func Run(t *testing.T, open func(t *testing.T) storage.Store) {
	t.Run("contract", func(t *testing.T) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				store := Connect(t, open(t))
				c.run(&session{Case: suite.Begin(t), store: store})
			})
		}
	})
}

// Connect serves a store on a socket until the test ends, and returns a client of it.
func Connect(t testing.TB, store storage.Store) *storage.Client {
	t.Helper()
	socket, _ := suite.Serve(t, storage.ServeListener, store)
	return suite.Dial(t, storage.Dial, socket)
}
