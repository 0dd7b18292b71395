// Command bulkhead-allocator-bitmap hands out the cluster IPs and node ports of Services.
package main

import (
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/backend"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func main() {
	allocator.Serve(plugin.Definition[config.Config, allocator.Allocator]{
		Name:     "allocator-bitmap",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Start:    backend.Start,
	})
}
