package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
	"github.com/bulkhead-project/bulkhead/host/internal/server/listener"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

func port(h *host) component {
	return component{
		Start: func(_ context.Context, first *generation) (err error) {
			h.Port, err = listener.Listen(first.settings.Listen)
			return err
		},
		Stop: func() { _ = h.Port.Close() }, // The outside listener has closed it, if that was started.
	}
}

func requestHandler(h *host) component {
	build := func(_ context.Context, _, next *generation) (_ change, err error) {
		next.handler, err = h.Handler(next.settings, next.checks, next.audit)
		return change{}, err
	}
	return component{
		Check: func(_, next *generation) error { return routes.Check(next.settings) },
		Start: func(context.Context, *generation) error {
			h.Verbs = verbs.New(verbs.Options{
				Admission: h.Admission, Authorizer: h.Auth.Authorizer, Logger: h.Logger,
				Draining: h.endWatches, WatchEvents: h.Metrics.WatchEvents,
			})
			return nil
		},
		Prepare: build,
		Amend:   build,
	}
}

func (h *host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.current.Load().handler.ServeHTTP(w, r)
}

func internalListener(h *host) component {
	var endpoint *listener.Endpoint
	return component{
		Start: func(context.Context, *generation) error {
			endpoint = listener.NewEndpoint(h.tokens.Identify(h), nil, h.Logger)
			if err := h.Plugins.ListenAPI(func(socket net.Listener) { go endpoint.Serve(socket, h.fail) }); err != nil {
				return fmt.Errorf("opening the internal API socket: %w", err)
			}
			return nil
		},
		Stop: func() { endpoint.Stop(h.cutOff) },
	}
}

func outsideListener(h *host) component {
	return component{
		Start: func(context.Context, *generation) error {
			currentTLS := func() *tls.Config { return h.current.Load().tls }
			h.outside = listener.NewEndpoint(h.Gate.Before(h), currentTLS, h.Logger)
			go h.outside.Serve(h.Port, h.fail)
			return nil
		},
		Stop: func() {
			if soonest := time.Now().Add(listener.Grace); h.cutOff.Before(soonest) {
				h.cutOff = soonest
			}
			close(h.endWatches)
			h.outside.Stop(h.cutOff)
		},
	}
}

func logLevel(h *host) component {
	return component{Prepare: func(_ context.Context, old, next *generation) (change, error) {
		return change{Finish: func(ctx context.Context) error {
			if old != nil && old.settings.Log.Level != next.settings.Log.Level {
				level := hclog.LevelFromString(next.settings.Log.Level)
				h.Logger.SetLevel(level)
				h.Plugins.SetLogLevel(ctx, level)
			}
			return nil
		}}, nil
	}}
}

func hooksAndLoops(h *host) component {
	return component{
		Start: func(context.Context, *generation) error {
			h.Tasks.Start()
			return nil
		},
		Stop: func() { h.Tasks.Stop() },
	}
}
