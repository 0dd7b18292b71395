// Package backend runs the shared SQL store on SQLite.
package backend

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

const (
	fileName = "bulkhead.db"
	// pollInterval is long because this process is the only writer.
	pollInterval = time.Minute
)

// Start opens the file, and makes it if it is missing.
func Start(ctx context.Context, env plugin.Env, settings config.Config) (plugin.Instance[storage.Store], error) {
	path := filepath.Join(env.DataDir, fileName)
	database, err := open(ctx, path, settings.QuotaBytes)
	if err != nil {
		return plugin.Instance[storage.Store]{}, fmt.Errorf("%s: %w", path, err)
	}
	options := sqlstore.Options{Database: database, Logger: env.Logger, PollInterval: pollInterval}
	store, err := sqlstore.Open(ctx, options)
	if err != nil {
		return plugin.Instance[storage.Store]{}, fmt.Errorf("%s: %w", path, errors.Join(err, database.close()))
	}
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
