// Package worker serves plugins that answer no calls: all their work is in hooks, loops and tasks.
package worker

import (
	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// None stands for the service of a plugin that has none.
type None struct{}

// Serve runs the plugin until the host ends it, and never returns.
func Serve[Config any](definition plugin.Definition[Config, None]) {
	pluginruntime.Serve(definition)
}
