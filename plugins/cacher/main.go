// Command bulkhead-cacher serves Bulkhead's lists and watches from memory.
package main

import (
	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/cacher"
	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func main() {
	cache.Serve(plugin.Definition[config.Config, cache.Cache]{
		Name:              "cacher",
		Defaults:          config.Defaults(),
		Validate:          config.Config.Validate,
		ValidateResources: config.Config.ValidateResources,
		Start:             cacher.Start,
	})
}
