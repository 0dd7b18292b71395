// Command bulkhead-storage-postgres keeps Bulkhead's data in PostgreSQL, for one host or several.
package main

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

func main() {
	storage.Serve(plugin.Definition[config.Config, storage.Store]{
		Name:     "storage-postgres",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Store:    config.Config.Store,
		Files:    config.Config.Files,
		Start:    start,
	})
}

// pollInterval bounds the delay of a watch whose notifications get lost.
const pollInterval = 5 * time.Second

// start connects, and makes the tables if they are missing.
func start(ctx context.Context, env plugin.Env, settings config.Config) (plugin.Instance[storage.Store], error) {
	return startPolling(ctx, env, settings, pollInterval)
}

func startPolling(
	ctx context.Context, env plugin.Env, settings config.Config, poll time.Duration,
) (none plugin.Instance[storage.Store], err error) {
	pool, err := settings.Pool()
	if err != nil {
		return none, err
	}
	server := pool.ConnConfig
	where := net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))) + "/" + server.Database
	database, err := open(ctx, pool, continuity.Served(env), defaultLimits, env.Logger)
	if err != nil {
		return none, fmt.Errorf("PostgreSQL at %s: %w", where, err)
	}
	database.meter.limit.Bytes = settings.QuotaBytes
	var store *sqlstore.Store
	if err = database.count(ctx, true); err == nil {
		store, err = sqlstore.Open(ctx, database, poll, env)
	}
	if err != nil {
		database.pool.Close()
		return none, fmt.Errorf("PostgreSQL at %s: %w", where, err)
	}
	go store.ExitWhenReplaced()
	listening, stopListening := context.WithCancel(context.Background())
	var listener sync.WaitGroup
	listener.Go(func() { database.listen(listening, store.Wake) })
	return plugin.Instance[storage.Store]{
		Service: store,
		Private: true,
		StoreID: "PostgreSQL store " + store.ID(),
		Loops:   store.Loops(settings.CompactionInterval),
		Details: func(context.Context) []plugin.Detail { return []plugin.Detail{{Name: "database", Value: where}} },
		Stop: func(context.Context) error {
			stopListening()
			listener.Wait()
			store.Close()
			database.pool.Close()
			return nil
		},
	}, nil
}
