// Command bulkhead-storage-etcd keeps Bulkhead's data in etcd, embedded or external.
// Under the name etcd, it is an etcd server.
package main

import (
	"os"
	"path/filepath"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/backend"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/standalone"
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
		Start:     backend.Start,
	})
}
