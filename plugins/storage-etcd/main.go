// Command bulkhead-storage-etcd keeps Bulkhead's data in etcd, embedded or external.
// Under the name etcd, it is an etcd server.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/embedded"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/external"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/history"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/standalone"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func main() {
	if filepath.Base(os.Args[0]) == standalone.Name {
		os.Exit(standalone.Run(os.Args[1:], os.Stdout, os.Stderr))
	}
	storage.Serve(plugin.Definition[config.Config, storage.Store]{
		Name:      "storage-etcd",
		Defaults:  config.Defaults(),
		Validate:  config.Config.Validate,
		Exclusive: config.Config.Embedded,
		Store:     config.Config.Store,
		Files:     config.Config.Files,
		Start:     start,
	})
}

// start starts or connects to etcd, and returns once that answers.
func start(ctx context.Context, env plugin.Env, settings config.Config) (plugin.Instance[storage.Store], error) {
	etcd, where, err := open(ctx, env, settings)
	if err != nil {
		return plugin.Instance[storage.Store]{}, err
	}
	cluster, isExternal := etcd.(*external.Etcd)
	var hooks []plugin.Hook
	// A storage command has no host. It may be filling the store, and has shown nobody anything.
	if env.Host.ID != "" {
		guard := history.New(etcd, settings.Store(), env)
		if etcd = guard; isExternal {
			// In a reload the old process serves on after this one's first check, perhaps from other endpoints.
			hooks = []plugin.Hook{{Name: "continuity", Run: guard.Recheck}}
		}
	}
	service := store.New(etcd, time.Now)
	instance := plugin.Instance[storage.Store]{
		Service: service,
		Hooks:   hooks,
		Private: settings.Embedded(), // kube-apiserver may have written an external one.
		Details: func(context.Context) []plugin.Detail { return []plugin.Detail{{Name: "etcd", Value: where}} },
		Stop:    func(context.Context) error { return etcd.Close() },
	}
	if isExternal {
		instance.StoreID = fmt.Sprintf("etcd cluster %x", cluster.ClusterID())
	}
	if interval := time.Duration(settings.CompactionInterval); interval > 0 {
		compactor := store.NewCompactor(service, interval)
		instance.Loops = []plugin.Loop{{Name: "compaction", Interval: interval, Run: compactor.Pass}}
	}
	return instance, nil
}

func open(ctx context.Context, env plugin.Env, settings config.Config) (etcd store.Etcd, where string, err error) {
	if settings.Embedded() {
		options := embedded.Options{Dir: env.DataDir, QuotaBytes: settings.QuotaBytes, Logger: env.Logger}
		options.Lost = func(cause error) {
			env.Logger.Error("exiting, so that the host starts etcd again", "cause", cause)
			os.Exit(1)
		}
		etcd, err = embedded.Start(ctx, options)
		return etcd, "embedded in " + env.DataDir, err
	}
	etcd, err = external.Connect(ctx, settings, env.Logger)
	return etcd, strings.Join(settings.Endpoints, ", "), err
}
