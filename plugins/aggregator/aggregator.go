package main

import (
	"context"
	"sync"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/registration"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

// aggregator is the plugin's delegate.
type aggregator struct {
	*table
	registrar *registration.Registrar
	publisher *frontproxy.Publisher

	// builtin is set when introduced closes.
	builtin    []delegate.API
	introduce  sync.Once
	introduced chan struct{}
}

// Routes implements delegate.Delegate.
func (a *aggregator) Routes(ctx context.Context, host delegate.Host, push func([]delegate.Route)) error {
	a.publisher.SetClientCAs(host.ClientCAs) // They may differ from one call to the next.
	a.introduce.Do(func() {
		a.builtin = host.Builtin
		close(a.introduced)
	})
	return a.follow(ctx, host.Builtin, push)
}

func (a *aggregator) register(ctx context.Context) { a.registrar.Run(ctx, a.builtin) }

// onceIntroduced holds a part of a task back until the host has described itself.
func (a *aggregator) onceIntroduced(run func(context.Context)) func(context.Context) {
	return func(ctx context.Context) {
		select {
		case <-a.introduced:
			run(ctx)
		case <-ctx.Done():
		}
	}
}
