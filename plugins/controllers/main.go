// Command bulkhead-controllers does what a control plane needs when it has no controller manager.
package main

import (
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/backend"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/worker"
)

func main() {
	worker.Serve(plugin.Definition[config.Config, worker.None]{
		Name:     "controllers",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Start:    backend.Start,
	})
}
