// Package routes builds the handler of one generation: the chain around a router that serves
// health, metrics, the version and Bulkhead's own routes, and gives all else to the delegates.
package routes

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"
	"github.com/hashicorp/go-hclog"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/bulkhead-project/bulkhead/host/internal/access/admission"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/access/revocation"
	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/flowstage"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/filewatch"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/space"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecheck"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/roles"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/delegated"
	"github.com/bulkhead-project/bulkhead/host/internal/server/health"
	"github.com/bulkhead-project/bulkhead/host/internal/server/listener"
	"github.com/bulkhead-project/bulkhead/host/internal/server/metrics"
	"github.com/bulkhead-project/bulkhead/host/internal/server/profiling"
)

// Parts is what the routes lead to. It lasts for the whole run.
type Parts struct {
	Logger  hclog.Logger
	Started time.Time
	Port    *listener.Port
	Gate    *Gate
	Drain   *chain.Drain
	Metrics *metrics.Metrics
	Reloads *Reloads
	// Followed has the files that apply without a reload, by the setting that names each.
	Followed atomic.Pointer[map[string]*filewatch.File]

	Tasks     *tasks.Runner
	Plugins   *supervisor.Supervisor
	Bound     *storecheck.Bound
	Keyspace  storecopy.Keyspace
	Space     *space.Keeper
	Sealer    *sealing.Sealer
	Flow      *flowstage.Plugins
	Delegates *delegated.Plugins

	Ring *keyring.Ring
	// Reseal returns once nothing is left under an earlier sealing key.
	Reseal func(ctx context.Context, progress func(done, total int)) error

	Revocations  *revocation.List
	ClientFiles  *pki.ClientFiles
	Certificates func() *pki.Material
	ServiceIPs   func() []string

	Auth      *auth.Auth
	Admission *admission.Chain
	Verbs     *verbs.Verbs
	Catalog   *catalog.Catalog
	Custom    *crd.Service
	// Directory is where each delegate publishes its group versions, under its own name.
	Directory groupversions.Directory
}

// router is the parts under one generation's settings.
type router struct {
	*Parts
	settings *config.Settings
}

// Check refuses settings that Handler could not serve.
func Check(settings *config.Settings) error {
	if err := chain.Validate(settings.Chain, roles.FlowControl.Listed(settings)...); err != nil {
		return err
	}
	return checkDelegates(settings)
}

// Handler serves each request with these settings and checks from start to end. It starts nothing,
// so the handlers of different generations can exist side by side.
func (p *Parts) Handler(settings *config.Settings, checks *auth.Checks, audit chain.Audit) (http.Handler, error) {
	var authorize authorizer.UnconditionalAuthorizer = p.Auth.Authorizer
	if p.Auth.RBAC {
		authorize = p.Gate.standInForRBAC(authorize)
	}
	stages := map[string]chain.Stage{}
	for _, name := range roles.FlowControl.Listed(settings) {
		stages[name] = p.Flow.Stage(name)
	}
	handler, err := chain.New(chain.Options{
		Names:          settings.Chain,
		Extra:          stages,
		Authenticator:  p.Auth.Authenticator,
		Authorizer:     authorize,
		Audit:          audit,
		Drain:          p.Drain,
		RequestTimeout: settings.RequestTimeout,
		AllowedOrigins: settings.CORS.AllowedOrigins,
		Observer:       p.Metrics,
		Logger:         p.Logger,
	}, p.Metrics.Instrument(router{p, settings}.build(checks.Issuer)))
	return checks.Bind(handler), err
}

func (rt router) build(issuer *accounts.Issuer) http.Handler {
	delegates, checks := rt.delegates(), rt.health()

	// mux tries its routes one by one, so the API comes first and is looked up by the delegates.
	paths := mux.NewRouter().SkipClean(true)
	paths.PathPrefix("/api").Handler(delegates)
	for _, path := range healthPaths {
		paths.PathPrefix(path).Handler(health.Handler(checks, delegates))
	}
	paths.Path("/metrics").Handler(rt.Metrics.Handler(delegates, rt.Plugins, metrics.Space(rt.Space)))
	paths.PathPrefix(flowstage.DumpPrefix).Handler(rt.Flow.Dumps(roles.FlowControl.Listed(rt.settings), delegates))
	paths.Path("/version{slash:/?}").Handler(versionHandler())
	for _, route := range rt.ownRoutes() {
		paths.Path(route.path).Methods(route.method).Handler(route.guardedBy(rt.Auth.Authorizer))
	}
	paths.MethodNotAllowedHandler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond.Error(w, r, respond.NoRoute(http.StatusMethodNotAllowed))
	})
	optional := rt.routeIssuer(paths, issuer)
	if rt.settings.Profiling {
		profiling.Route(paths, rt.Plugins)
	}
	paths.Path(`/{page:(?:index\.html)?}`).Handler(indexHandler(rt.Catalog, func() []string {
		return append(slices.Concat(checks.Paths(), optional), "/metrics", "/version", StatusPath)
	}))
	paths.NotFoundHandler = delegates
	return paths
}

func (rt router) health() health.Options {
	return health.Options{
		Storage:   rt.Keyspace.Store,
		Informers: rt.Admission.Check,
		Tasks:     rt.Tasks,
		Liveness:  rt.liveness(),
		Providers: rt.providerChecks,
		Readiness: []health.Check{{Name: "plugins", Run: rt.checkPlugins}},
		Degraded:  rt.Flow.Degraded,
		Draining:  rt.Drain.Draining(),
		Logger:    rt.Logger,
	}
}

func (rt router) providerChecks() (checks []health.Check) {
	for _, check := range rt.Sealer.HealthChecks() {
		checks = append(checks, health.Check{Name: check.Name, Run: check.Run})
	}
	return checks
}

func (rt router) liveness() []health.Check {
	return []health.Check{{
		Name: "plugin-sockets", Run: rt.Plugins.CheckSockets,
		Meaning: "they were removed from TMPDIR, and can't be made again",
	}, {
		Name: "plugin-executables", Run: rt.Plugins.CheckExecutables,
		Meaning: "one was overwritten, and does not run",
	}}
}

// checkPlugins passes over flow control, since requests are served without it.
func (rt router) checkPlugins(context.Context) error {
	for _, plugin := range rt.Plugins.States() {
		if plugin.Down() && !slices.Contains(rt.settings.Chain, plugin.Name) {
			return errors.New(plugin.String())
		}
	}
	return nil
}
