// Command bulkhead-storage-etcd keeps Bulkhead's data in etcd, embedded or external.
package main

import (
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/backend"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func main() {
	storage.Serve(plugin.Definition[config.Config, storage.Store]{
		Name:      "storage-etcd",
		Defaults:  config.Defaults(),
		Validate:  config.Config.Validate,
		Exclusive: config.Config.Embedded,
		Store:     config.Config.Store,
		Files:     config.Config.Files,
		Start:     backend.Start,
	})
}
