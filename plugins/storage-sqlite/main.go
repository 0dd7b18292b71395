// Command bulkhead-storage-sqlite keeps Bulkhead's data in one SQLite file.
package main

import (
	"github.com/bulkhead-project/bulkhead/plugins/storage-sqlite/internal/backend"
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
		Start:     backend.Start,
	})
}
