// Command bulkhead-cacher serves Bulkhead's lists and watches from memory.
package main

import (
	"context"
	"fmt"

	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

func main() {
	cache.Serve(plugin.Definition[config.Config, cache.Cache]{
		Name:              "cacher",
		Defaults:          config.Defaults(),
		Validate:          config.Config.Validate,
		ValidateResources: config.Config.ValidateResources,
		Start:             start,
	})
}

// start returns at once, and warms in the background. That is no plugin.Task, which would begin only
// after the process has taken over and the API is served.
func start(ctx context.Context, env plugin.Env, settings config.Config) (plugin.Instance[cache.Cache], error) {
	layout, err := stored.NewLayout(env)
	if err != nil {
		return plugin.Instance[cache.Cache]{}, err
	}
	store, err := storage.Dial(env.StorageSocket)
	if err != nil {
		return plugin.Instance[cache.Cache]{}, err
	}
	c := newCacher(store, layout, settings, env.Logger)
	env.Metrics.MustRegister(c)
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	go c.run(running)
	return plugin.Instance[cache.Cache]{
		Service: c,
		Details: c.details,
		Stop: func(context.Context) error {
			stop()
			return store.Close()
		},
	}, nil
}

func (c *cacher) details(context.Context) []plugin.Detail {
	c.mu.Lock()
	defer c.mu.Unlock()
	summary := "warming"
	if c.state != nil {
		objects := 0
		for held := range c.allHeld {
			objects += held.Objects()
		}
		summary = fmt.Sprintf("%d objects at revision %d", objects, c.state.revision)
	}
	return []plugin.Detail{{Name: "cache", Value: summary}}
}
