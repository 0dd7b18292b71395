// Command bulkhead-aggregator serves APIs from extension servers, as APIService objects direct.
package main

import (
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/aggregator"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func main() {
	delegate.Serve(plugin.Definition[config.Config, delegate.Delegate]{
		Name:     "aggregator",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Files:    config.Config.Files,
		Start:    aggregator.Start,
	})
}
