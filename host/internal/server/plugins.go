package server

import (
	"context"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/api/flowstage"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecheck"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/roles"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/service"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/delegated"
	"github.com/bulkhead-project/bulkhead/host/internal/server/metrics"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// lockWait is how long a start waits for the data directory of a server that is stopping.
const lockWait = 3 * time.Second

func dataDirectory(h *host) component {
	return component{
		Start: func(ctx context.Context, first *generation) (err error) {
			path, use := first.settings.DataDir, first.settings.Plugins[roles.Storage.Key].Use
			if err = datadir.CheckRoot(path); err != nil {
				return err
			}
			if h.dir, err = datadir.Open(ctx, datadir.Options{Path: path, LockWait: lockWait}); err != nil {
				return err
			}
			if err = storecheck.Named(path, use); err != nil {
				h.dir.Close()
			}
			return err
		},
		Stop: func() { h.dir.Close() },
	}
}

func pluginProcesses(h *host) component {
	var (
		client   *storage.Client
		stopView func()
	)
	options := supervisor.Options{Logger: h.Logger, UsesView: usesView}
	return component{
		Check: func(old, next *generation) (err error) {
			if next.plugins, err = roles.Plugins(next.settings); err != nil || old != nil {
				return err
			}
			options.PluginDir = next.settings.PluginDir
			options.Resources, err = builtin.Stored()
			return err
		},
		Rehearse: func(ctx context.Context, first *generation) error {
			return supervisor.CheckSet(ctx, options, first.plugins, func(described supervisor.Store) error {
				return storecheck.Described(first.settings.DataDir, described.Backend, described.Exclusive)
			})
		},
		Start: func(ctx context.Context, first *generation) (err error) {
			settings := first.settings
			options.Tasks, options.Identify, options.DataGone = h.Tasks, h.tokens.ForPlugin, h.fail
			options.HostID, options.HostAddress, options.Unsafe = h.id, h.Port.Address, h.fail
			options.HostCAFile, options.StoragePrefix = datadir.ServingCA(settings.DataDir), settings.StoragePrefix
			options.VetPlace, options.VetStore, options.BeforeWork = h.vetPlace, h.vetStore, h.beforeWork
			if h.Plugins, err = supervisor.Open(options); err != nil {
				return err
			}
			if stopView, err = h.serveView(); err != nil {
				h.Plugins.Stop(ctx)
				return err
			}
			client, _ = storage.Dial(h.Plugins.Handle(roles.Storage.Key).Socket) // It refuses only an empty path.
			h.bindStore(storecopy.Keyspace{Store: client, Prefix: settings.StoragePrefix})
			h.launched = h.Plugins.StartSet(ctx, first.plugins, func(reached supervisor.Store) error {
				if err := h.Bound.Admit(ctx, reached.Private); err != nil {
					return err
				}
				return h.joinKeyring(ctx)
			})
			return nil
		},
		Stop: func() {
			_ = client.Close() // It never fails.
			h.Plugins.Stop(context.Background())
			stopView()
		},
	}
}

func pluginSet(h *host) component {
	return component{
		Start: func(context.Context, *generation) error { return h.launched() },
		Prepare: func(ctx context.Context, old, next *generation) (change, error) {
			if old == nil {
				return change{}, nil
			}
			replacement, err := h.Plugins.Prepare(ctx, next.plugins)
			if err != nil {
				return change{}, err
			}
			return change{
				Discard: replacement.Discard,
				Commit:  func() { next.pluginChanges = replacement.Commit() },
				Finish: func(ctx context.Context) error {
					replacement.Retire()
					if len(next.pluginChanges) == 0 {
						return nil
					}
					return h.AwaitHooks(ctx)
				},
			}, nil
		},
	}
}

// objectStore reads from the cache plugin whenever that is enabled and answers.
func objectStore(h *host) component {
	caching, stopCaching := context.WithCancel(context.Background())
	return component{
		Start: func(_ context.Context, first *generation) error {
			h.Metrics = metrics.New(version.Info(), h.Logger)
			h.objects = store.New(store.Options{
				Backend: h.Space.Observe(h.Metrics.Storage(h.Keyspace.Store)),
				Prefix:  first.settings.StoragePrefix, Sealer: h.Sealer, Logger: h.Logger,
			})
			plugin := h.Plugins.Handle(roles.Cache.Key)
			client, _ := hostside.DialCache(plugin.Socket) // It refuses only an empty path.
			go func() {
				// The cache follows whatever is in the store, so it is not asked while that is refused.
				h.Bound.While(caching, func(served context.Context) {
					plugin.While(served, func(ctx context.Context) { h.objects.Reads().Use(ctx, client, h.Logger) })
				})
				_ = client.Close() // It never fails.
			}()
			return nil
		},
		Stop: stopCaching,
	}
}

func serviceAddresses(h *host) component {
	var client *hostside.AllocatorClient
	return component{
		Start: func(context.Context, *generation) (err error) {
			plugin := h.Plugins.Handle(roles.Allocator.Key)
			client, err = hostside.DialAllocator(plugin.Socket)
			h.addresses = service.NewAddresses(service.Options{
				Allocator: boundAllocator{client, h.Bound}, Plugin: plugin, Logger: h.Logger,
			})
			return err
		},
		Stop: func() { _ = client.Close() }, // It never fails.
	}
}

func delegatePlugins(h *host) component {
	use := func(_ context.Context, _, next *generation) (change, error) {
		return change{Commit: func() {
			hooks := h.Delegates.Use(roles.Delegate.Listed(next.settings), next.keys.ClientCABundle())
			_ = h.Tasks.Set("delegate routes", hooks) // Each hook is named after its own plugin.
		}}, nil
	}
	return component{
		Start: func(context.Context, *generation) error {
			h.Delegates = delegated.New(delegated.Options{
				Builtin: h.Catalog, Directory: &h.Directory, Plugin: h.Plugins.Handle,
				Timeout: routes.StartTimeout, Logger: h.Logger,
			})
			return nil
		},
		Prepare: use,
		Amend:   use,
		Stop:    func() { h.Delegates.Close() },
	}
}

func flowControl(h *host) component {
	// Building a handler opens the clients of its stages. This closes all others.
	keepCurrent := func() { h.Flow.Use(roles.FlowControl.Listed(h.settings())...) }
	return component{
		Start: func(context.Context, *generation) error {
			h.Flow = flowstage.New(flowstage.Options{
				Plugin: h.Plugins.Handle, Exempt: h.Gate.ExemptFromFlowControl,
				Instrument: h.Metrics.Instrument, Metrics: h.Metrics.Registry, Logger: h.Logger,
			})
			return nil
		},
		Prepare: func(_ context.Context, _, next *generation) (change, error) {
			return change{Discard: keepCurrent, Finish: func(context.Context) error {
				keepCurrent()
				key := roles.FlowControl.Key
				if next.settings.Plugins[key].Enabled && !slices.Contains(next.settings.Chain, key) {
					h.Logger.Warn("the flowcontrol plugin limits no request, since chain does not name it; " +
						"add it there, or set enabled: false")
				}
				return nil
			}}, nil
		},
		Stop: func() { h.Flow.Use() },
	}
}
