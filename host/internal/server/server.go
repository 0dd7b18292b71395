// Package server wires the host together, starts it in phases and stops it in reverse.
package server

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/presence"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/fieldschema"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
)

const (
	lockWait = 3 * time.Second
	// startTimeout is how long a request waits for the start, and the start for a failing hook.
	startTimeout = 10 * time.Second
	// watchGrace is how long a client has to take the end of its watch.
	watchGrace = 300 * time.Millisecond
)

// Options configures Run.
type Options struct {
	Settings *config.Settings
	// Sources is where Settings came from, and what a reload reads again.
	Sources config.Sources
	// Reloads asks for a reload with each signal.
	Reloads <-chan os.Signal
	Logger  hclog.Logger
	// Ready is called once, when the server has first become ready.
	Ready func()
}

// host is one run of the server.
type host struct {
	// settings are those of the start. For any that a reload can change, ask the generation.
	settings *config.Settings
	sources  config.Sources
	logger   hclog.Logger
	id       string
	started  time.Time
	// running ends when the stop begins. fail ends it, with the first error given.
	running context.Context
	fail    context.CancelCauseFunc

	current    atomic.Pointer[generation]
	reloading  sync.Mutex
	lastReload atomic.Pointer[LastReload]
	kubeconfig struct {
		sync.Mutex
		// trust is the certificate authority data last written to it.
		trust []byte
		// ownCA is that setting at the time. Without it, only the plugins' copy was written.
		ownCA bool
	}

	dir      *datadir.Dir
	listener net.Listener
	// address is the listen setting, with the port that was really bound.
	address string
	plugins *supervisor.Supervisor
	tasks   *tasks.Runner
	tokens  identity.Tokens
	// enabled tells the clients of optional plugins whether theirs is there.
	enabled presence.Set

	gate       *gate
	drain      *chain.Drain
	endWatches chan struct{}

	// These are nil until the start has come that far.
	api               *api
	outside, internal *endpoint
	stopInformers     context.CancelFunc
}

// Run serves until ctx ends, which is no error even in the middle of the start. No plugin is left
// running when it returns.
func Run(ctx context.Context, options Options) error {
	settings, logger := options.Settings, options.Logger
	if err := setUpRules(settings, logger); err != nil {
		return err
	}
	if err := checkSettings(settings, logger); err != nil {
		return err
	}

	// This is the longest step of a first start, and it needs no plugin.
	go fieldschema.Preload(legacyscheme.Scheme)
	settleCollector := relaxCollector()

	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	h := &host{
		settings:   settings,
		logger:     logger,
		id:         "bulkhead-" + rand.Text(),
		started:    time.Now(),
		sources:    options.Sources,
		running:    running,
		fail:       fail,
		tasks:      tasks.New(tasks.Options{Logger: logger}),
		gate:       newGate(running.Done(), startTimeout),
		drain:      chain.NewDrain(),
		endWatches: make(chan struct{}),
	}
	h.enabled.Update(enabledPlugins(settings))
	defer h.stop()
	go h.reloadOn(options.Reloads)

	if err := h.start(running); err != nil {
		fail(err)
	} else {
		logger.Info("ready", "address", "https://"+h.address, "version", version.Bulkhead, "kubernetes", version.Kubernetes,
			"took", time.Since(h.started).Round(time.Millisecond).String())
		options.Ready()
		settleCollector()
	}
	<-running.Done()
	if ctx.Err() == nil {
		return context.Cause(running)
	}
	logger.Info("stopping")
	return nil
}

func (h *host) start(ctx context.Context) error {
	if err := h.claim(ctx); err != nil {
		return err
	}

	// The plugins, the keys and the API don't need each other. Health paths answer once the last two exist.
	launch, launching := errgroup.WithContext(ctx)
	launch.Go(func() error { return h.startPlugins(launching) })
	launch.Go(h.startEndpoints)
	if err := launch.Wait(); err != nil {
		return err
	}

	if err := h.refuseEncrypted(ctx); err != nil {
		return err
	}

	// The informers outlive ctx, since requests that finish during the stop still read them.
	informing, stopInformers := context.WithCancel(context.WithoutCancel(ctx))
	h.stopInformers = stopInformers
	disarm := context.AfterFunc(ctx, stopInformers)
	slow := time.AfterFunc(startTimeout, func() { h.logger.Warn("still waiting for the caches of authorization and admission to fill") })
	var fill errgroup.Group
	fill.Go(func() error { return h.dir.RecordBackend(h.backend()) })
	fill.Go(func() error { return h.api.admission.Start(informing) })
	go h.api.custom.Run(informing)
	fill.Go(func() error { return h.api.custom.WaitSynced(informing) })
	err := fill.Wait()
	slow.Stop()
	disarm()
	if err != nil {
		return err
	}

	h.tasks.Start()
	return h.openWhenReady(ctx)
}

// claim takes what two servers can't share. The lock comes first because it waits for a server
// that is still stopping, which has let go of its port by then.
func (h *host) claim(ctx context.Context) (err error) {
	h.dir, err = datadir.Open(ctx, datadir.Options{Path: h.settings.DataDir, Backend: h.settings.Plugins[config.StoragePlugin].Use, LockWait: lockWait})
	if err != nil {
		return err
	}
	if h.listener, h.address, err = listen(h.settings.Listen); err != nil {
		return err
	}
	h.plugins, err = supervisor.Open(supervisor.Options{
		PluginDir:     h.settings.PluginDir,
		Logger:        h.logger,
		Tasks:         h.tasks,
		HostID:        h.id,
		HostAddress:   h.address,
		HostCAFile:    datadir.ServingCA(h.settings.DataDir),
		StoragePrefix: h.settings.StoragePrefix,
		DataGone:      h.fail,
	})
	return err
}

// openWhenReady lets outside requests in once the hooks have run. A hook may be failing on
// something that only a request can repair, such as a webhook, so they are not kept out for good.
func (h *host) openWhenReady(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	late := h.tasks.WaitReady(bounded)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	h.gate.open()
	if late == nil {
		return nil
	}
	h.logger.Warn("a post-start hook has not succeeded; serving requests while unready (see 'bulkhead status')")
	return h.tasks.WaitReady(ctx)
}

// stop undoes as much as start has done.
func (h *host) stop() {
	h.drain.Begin()
	// A reload in progress has been cancelled. Requests may be waiting for the plugins that it puts back.
	h.reloading.Lock()
	settings := h.liveSettings()
	h.reloading.Unlock()
	timeout := settings.RequestTimeout
	if errors.Is(context.Cause(h.running), supervisor.ErrDataGone) {
		timeout = watchGrace // No request that waits for storage will be answered.
	}
	finishing, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if h.api != nil {
		h.api.services.keeper.Withdraw(finishing)
	}
	if h.drain.Wait(finishing) != nil {
		h.logger.Warn("cutting off requests that have not finished", "waited", timeout.String())
	}
	// Only watches are left, unless the chain has no stage that counts requests.
	if slices.Contains(settings.Chain, "drain") || !h.gate.isOpen() {
		finishing, cancel = context.WithTimeout(context.Background(), watchGrace)
		defer cancel()
	}

	h.tasks.Stop()
	if h.stopInformers != nil {
		h.stopInformers()
	}
	close(h.endWatches)
	if h.outside != nil {
		h.outside.stop(finishing)
	}
	if h.plugins != nil {
		h.plugins.StopWorkers(context.Background()) // They may need the API, as to give up a Lease.
	}
	if h.api != nil {
		h.api.flow.Use()
		h.api.delegates.Close()
		h.api.auth.Close()
		h.api.loopback.Close()
	}
	if h.internal != nil {
		h.internal.stop(finishing)
	}
	if h.api != nil {
		_ = h.api.services.allocator.Close()
		h.api.stopCache()
		h.api.auditLog.Close()
		_ = h.api.storage.Close() // Nothing uses it any more.
	}
	if h.plugins != nil {
		h.plugins.Stop(context.Background())
	}
	if h.listener != nil {
		_ = h.listener.Close() // The endpoint has closed it, if one was started.
	}
	if h.dir != nil {
		h.dir.Close()
	}
}
