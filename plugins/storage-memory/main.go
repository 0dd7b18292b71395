// Command bulkhead-storage-memory keeps Bulkhead's data in memory, for as long as it runs.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/storage-memory/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

func main() {
	storage.Serve(plugin.Definition[config.Config, storage.Store]{
		Name:     "storage-memory",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Store:    func(config.Config) string { return "memory" },
		Start:    start,
	})
}

// start makes an empty store.
func start(_ context.Context, env plugin.Env, settings config.Config) (plugin.Instance[storage.Store], error) {
	store := memory.New()
	instance := plugin.Instance[storage.Store]{
		Service: store,
		Private: true,
		// No two processes have the same ID, so the host never takes one for another's successor.
		StoreID: fmt.Sprintf("the memory of process %d (%.8s)", os.Getpid(), rand.Text()),
	}
	if interval := time.Duration(settings.CompactionInterval); interval > 0 {
		instance.Loops = []plugin.Loop{{Name: "compaction", Interval: interval, Run: compactor(store)}}
	}
	env.Logger.Info("the data is kept in memory, and is lost when the server stops")
	return instance, nil
}

// compactor keeps between one and two intervals of history: each pass compacts to what the last saw.
func compactor(store storage.Store) func(context.Context) error {
	seen := int64(1)
	return func(ctx context.Context) (err error) {
		if err := store.Compact(ctx, seen); err != nil {
			return err
		}
		seen, err = store.Revision(ctx)
		return err
	}
}
