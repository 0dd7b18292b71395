// Package backend runs the shared SQL store on PostgreSQL.
package backend

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// pollInterval bounds the delay of a watch whose notifications get lost.
const pollInterval = 5 * time.Second

// Start connects, and makes the tables if they are missing.
func Start(ctx context.Context, env plugin.Env, settings config.Config) (plugin.Instance[storage.Store], error) {
	return start(ctx, env, settings, pollInterval)
}

func start(
	ctx context.Context, env plugin.Env, settings config.Config, poll time.Duration,
) (none plugin.Instance[storage.Store], err error) {
	pool, err := settings.Pool()
	if err != nil {
		return none, err
	}
	server := pool.ConnConfig
	where := net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))) + "/" + server.Database
	database, err := open(ctx, pool, defaultLimits, env.Logger)
	if err != nil {
		return none, fmt.Errorf("PostgreSQL at %s: %w", where, err)
	}
	store, err := sqlstore.Open(ctx, sqlstore.Options{Database: database, Logger: env.Logger, PollInterval: poll})
	if err != nil {
		database.pool.Close()
		return none, fmt.Errorf("PostgreSQL at %s: %w", where, err)
	}
	listening, stopListening := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		database.listen(listening, store.Wake)
	}()
	return plugin.Instance[storage.Store]{
		Service: store,
		Private: true,
		StoreID: "PostgreSQL store " + store.ID(),
		Loops:   store.Loops(settings.CompactionInterval),
		Details: func(context.Context) []plugin.Detail { return []plugin.Detail{{Name: "database", Value: where}} },
		Stop: func(context.Context) error {
			stopListening()
			<-stopped
			store.Close()
			database.pool.Close()
			return nil
		},
	}, nil
}
