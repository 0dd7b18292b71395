// Command bulkhead-flowcontrol decides which API requests run, wait or are refused.
package main

import (
	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/policy"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func main() {
	flowcontrol.Serve(plugin.Definition[config.Config, flowcontrol.Controller]{
		Name:     "flowcontrol",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Start:    policy.Start,
	})
}
