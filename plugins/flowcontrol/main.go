// Command bulkhead-flowcontrol decides which API requests run, wait or are refused.
package main

import (
	"os"
	"runtime"

	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/policy"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func main() {
	// Decisions are made one at a time, so a second thread would only add a wake-up to each.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	flowcontrol.Serve(plugin.Definition[config.Config, flowcontrol.Controller]{
		Name:     "flowcontrol",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Start:    policy.Start,
	})
}
