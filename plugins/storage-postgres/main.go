// Command bulkhead-storage-postgres keeps Bulkhead's data in PostgreSQL, for one host or several.
package main

import (
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/backend"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func main() {
	storage.Serve(plugin.Definition[config.Config, storage.Store]{
		Name:     "storage-postgres",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Store:    config.Config.Store,
		Files:    config.Config.Files,
		Start:    backend.Start,
	})
}
