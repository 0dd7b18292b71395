// Command bulkhead-storage-memory keeps Bulkhead's data in memory, for as long as it runs.
package main

import (
	"github.com/bulkhead-project/bulkhead/plugins/storage-memory/internal/backend"
	"github.com/bulkhead-project/bulkhead/plugins/storage-memory/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func main() {
	storage.Serve(plugin.Definition[config.Config, storage.Store]{
		Name:     "storage-memory",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Store:    func(config.Config) string { return "memory" },
		Start:    backend.Start,
	})
}
