// Command bulkhead-storage-sqlite keeps Bulkhead's data in one SQLite file.
package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/storage-sqlite/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func main() {
	storage.Serve(plugin.Definition[config.Config, storage.Store]{
		Name:      "storage-sqlite",
		Defaults:  config.Defaults(),
		Validate:  config.Config.Validate,
		Exclusive: func(config.Config) bool { return true },
		Store:     func(config.Config) string { return "the SQLite file in the data directory" },
		Start:     start,
	})
}

const (
	fileName = "bulkhead.db"
	// pollInterval is long because this process is the only writer.
	pollInterval = time.Minute
)

// start opens the file, and makes it if it is missing.
func start(ctx context.Context, env plugin.Env, settings config.Config) (plugin.Instance[storage.Store], error) {
	path := filepath.Join(env.DataDir, fileName)
	database, err := open(ctx, path, settings.QuotaBytes)
	if err != nil {
		return plugin.Instance[storage.Store]{}, fmt.Errorf("%s: %w", path, err)
	}
	store, err := sqlstore.Open(ctx, database, pollInterval, env)
	if err != nil {
		return plugin.Instance[storage.Store]{}, fmt.Errorf("%s: %w", path, errors.Join(err, database.close()))
	}
	go store.ExitWhenReplaced()
	return plugin.Instance[storage.Store]{
		Service: store,
		Private: true,
		StoreID: "SQLite store " + store.ID(),
		Loops:   store.Loops(settings.CompactionInterval),
		Details: func(context.Context) []plugin.Detail { return []plugin.Detail{{Name: "file", Value: path}} },
		Stop: func(context.Context) error {
			store.Close()
			return database.close()
		},
	}, nil
}
