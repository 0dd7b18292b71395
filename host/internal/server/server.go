package server

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/access/admission"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/config/filewatch"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/service"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/kubeservice"
	"github.com/bulkhead-project/bulkhead/host/internal/server/lifecycle"
	"github.com/bulkhead-project/bulkhead/host/internal/server/listener"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
	"github.com/bulkhead-project/bulkhead/sdk/gcpace"
)

// garbageHeadroom is a few hundred writes' worth.
const garbageHeadroom = 128 << 20

// Options configures Run.
type Options struct {
	Settings *config.Settings
	// Sources is where Settings came from, and what a reload reads again.
	Sources config.Sources
	// Reloads asks for a reload with each signal.
	Reloads <-chan os.Signal
	Logger  hclog.Logger
	// LocalKeys keeps the keys out of the store, as under the name kube-apiserver.
	LocalKeys bool
	// Ready is called once, when the server has first become ready.
	Ready func()
}

// generation is all that the host builds from one reading of the settings and of the files that they
// name. A request loads the current one once, and keeps it to its end.
type generation struct {
	settings *config.Settings

	// The checks fill these in.
	followed  map[string]*filewatch.File
	access    *auth.Config
	admission *admission.Config
	audit     chain.Audit
	plugins   supervisor.Set
	providers *sealing.Providers

	// The preparations fill these in.
	ring    *keyring.Keys
	keys    *pki.Material
	issuer  *accounts.Issuer
	tls     *tls.Config
	checks  *auth.Checks
	handler http.Handler

	pluginChanges []supervisor.Change
}

type (
	component  = lifecycle.Component[generation]
	components = lifecycle.List[generation]
	change     = lifecycle.Change
)

// host holds what the components share. Each field is set by the start of one, for the later ones.
type host struct {
	routes.Parts
	id    string
	parts components
	// fail begins the stop. The first error given is the outcome of the run.
	fail    context.CancelCauseFunc
	current atomic.Pointer[generation]
	tokens  identity.Tokens

	dir      *datadir.Dir
	keyState keyState
	objects  *store.Store
	loopback *informers.Loopback
	// launched returns when the plugins' first start has ended.
	launched  func() error
	addresses *service.Addresses
	keeper    *kubeservice.Keeper
	names     learntNames
	outside   *listener.Endpoint
	// checkedKeys is what the start found out about the keys that the store needs.
	checkedKeys *sealing.Checked

	// endWatches is closed in the stop. Responses that are still open are cut off at cutOff.
	endWatches chan struct{}
	cutOff     time.Time
}

func (h *host) settings() *config.Settings { return h.current.Load().settings }

// components lists the parts in the order of the start, and of the preparations of a reload. They
// stop in reverse.
func (h *host) components() components {
	return components{
		kubernetesRules(h),
		fileFollowers(h),
		// The lock waits for a server that is still stopping, which has let go of its port by then.
		dataDirectory(h),
		port(h),
		directoryKeys(h),
		encryption(h),
		// The plugins start in the background, since nothing up to the listeners calls them.
		pluginProcesses(h),
		storageSpace(h),
		objectStore(h),
		serviceAddresses(h),
		loopbackClient(h),
		revocationList(h),
		joinedKeys(h),
		certificates(h),
		auditLog(h),
		authenticationAndAuthorization(h),
		admissionChain(h),
		resources(h),
		clusterDefaults(h),
		delegatePlugins(h),
		flowControl(h),
		requestHandler(h),
		logLevel(h),
		internalListener(h),
		// Workers stop between the listeners, since they may need the API, as to give up a Lease.
		{Stop: func() { h.Plugins.StopWorkers(context.Background()) }},
		outsideListener(h),
		// Replacing a plugin is the costly part of a reload, so it is prepared last.
		pluginSet(h),
		clusterIdentity(h),
		keysInForce(h),
		certificateStanding(h),
		encryptionUpkeep(h),
		informerCaches(h),
		hooksAndLoops(h),
		{Stop: func() { h.cutOff = h.FinishRequests(h.settings, h.keeper.Withdraw) }},
		{Start: func(ctx context.Context, _ *generation) error { return h.OpenWhenReady(ctx) }},
	}
}

// Check reports what would stop Run in the settings, the files that they name and the plugins. It
// binds no port and writes nothing to the data directory.
func Check(ctx context.Context, settings *config.Settings, logger hclog.Logger) error {
	h := &host{Parts: routes.Parts{Logger: logger}}
	list, first := h.components(), &generation{settings: settings}
	if err := list.Check(nil, first); err != nil {
		return err
	}
	return list.Rehearse(ctx, first)
}

// Run serves until ctx ends, which is no error even in the middle of the start. No plugin is left
// running when it returns.
func Run(ctx context.Context, options Options) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	h := &host{id: "bulkhead-" + rand.Text(), fail: fail, endWatches: make(chan struct{}), Parts: routes.Parts{
		Logger:  options.Logger,
		Started: time.Now(),
		Gate:    routes.NewGate(running.Done()),
		Drain:   chain.NewDrain(),
		Tasks:   tasks.New(options.Logger),
	}}
	list, first := h.components(), &generation{settings: options.Settings}
	if err := list.Check(nil, first); err != nil {
		return err
	}
	h.parts, h.keyState.local = list, options.LocalKeys
	h.current.Store(first) // It is whole by the time the listeners start.
	h.Reloads = &routes.Reloads{
		Running: running, Gate: h.Gate, Sources: options.Sources, Logger: h.Logger, Settle: h.awaitEditedKeys,
		Apply: func(ctx context.Context) (*routes.Reloaded, error) { return h.reload(ctx, list, options.Sources) },
	}
	go h.Reloads.Follow(options.Reloads)

	settleGC := gcpace.Relax(garbageHeadroom)
	started, err := list.Start(running, first)
	defer started.Stop()
	if err != nil {
		fail(err)
	} else {
		h.Logger.Info("ready", "address", "https://"+h.Port.Address, "version", version.Bulkhead,
			"kubernetes", version.Kubernetes, "cluster", h.Bound.Cluster(),
			"took", time.Since(h.Started).Round(time.Millisecond).String())
		options.Ready()
		settleGC()
	}
	<-running.Done()
	if ctx.Err() == nil {
		return context.Cause(running)
	}
	h.Logger.Info("stopping")
	return nil
}

// reload builds a generation beside the current one, and swaps the two in one step.
func (h *host) reload(ctx context.Context, list components, sources config.Sources) (*routes.Reloaded, error) {
	old := h.current.Load()
	settings, changed, err := config.Reload(sources, old.settings)
	if err != nil {
		return nil, err
	}
	next := &generation{settings: settings}
	if err := list.Check(old, next); err != nil {
		return nil, err
	}
	unfinished, err := list.Apply(ctx, old, next, func() { h.current.Store(next) })
	reloaded := &routes.Reloaded{Settings: changed, Plugins: next.pluginChanges}
	for _, warning := range unfinished {
		reloaded.Warnings = append(reloaded.Warnings, warning.Error())
	}
	return reloaded, err
}
