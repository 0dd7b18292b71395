package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/gorilla/mux"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/discovery"
	"github.com/bulkhead-project/bulkhead/host/internal/api/flowstage"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/api/openapi"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd"
	"github.com/bulkhead-project/bulkhead/host/internal/server/health"
	"github.com/bulkhead-project/bulkhead/host/internal/server/profiling"
)

const builtinDelegate = "builtin"

// delegates holds what the delegates setting may name besides plugins. Each passes the paths of others to next.
var delegates = map[string]func(h *host, view *groupversions.View, next http.Handler) http.Handler{
	builtinDelegate: func(h *host, view *groupversions.View, next http.Handler) http.Handler {
		next = openapi.Handler(view, openapi.Options{Logger: h.logger}, next)
		next = discovery.Handler(view, discovery.Options{ServerAddress: h.externalAddress()}, next)
		return h.api.verbs.Handler(h.api.catalog, next)
	},
	crd.Delegate: func(h *host, _ *groupversions.View, next http.Handler) http.Handler {
		return h.api.custom.Handler(h.api.verbs, next)
	},
}

// buildHandler puts the chain around the router, from settings that checkSettings has passed. It
// starts and changes nothing, so handlers for different settings can exist side by side.
func (h *host) buildHandler(g *generation) (http.Handler, error) {
	settings := g.settings
	view := h.api.directory.View(settings.Delegates)
	delegated := h.api.delegates.UnlessUnsynced(notFoundHandler(h.api.catalog))
	for _, name := range slices.Backward(settings.Delegates) {
		if own := delegates[name]; own != nil {
			delegated = own(h, view, delegated)
		} else {
			delegated = h.api.delegates.Handler(name, delegated)
		}
	}
	delegated = h.api.delegates.WholeGroupList(delegated)

	// mux tries its routes one by one, so the API comes first and is looked up by the delegates.
	router := mux.NewRouter().SkipClean(true)
	router.PathPrefix("/api").Handler(delegated)
	checks := h.healthOptions()
	for _, path := range healthPaths {
		router.PathPrefix(path).Handler(health.Handler(checks, delegated))
	}
	router.Path("/metrics").Handler(h.api.metrics.Handler(delegated, h.plugins))
	router.PathPrefix(flowstage.DumpPrefix).Handler(h.api.flow.Dumps(flowPlugins(settings), delegated))
	router.Path("/version{slash:/?}").Handler(versionHandler())
	router.Path(StatusPath).Handler(jsonDocument(h.status))
	router.Path(ReloadPath).HandlerFunc(h.serveReload)
	router.Path(BackupPath).HandlerFunc(h.serveBackup)
	optional := h.routeIssuer(router, g.checks.Issuer)
	if settings.Profiling {
		profiling.Route(router, h.plugins)
	}
	router.Path(`/{page:(?:index\.html)?}`).Handler(indexHandler(h.api.catalog, func() []string {
		return append(slices.Concat(checks.Paths(), optional), "/metrics", "/version", StatusPath)
	}))
	router.NotFoundHandler = delegated

	var authorize authorizer.UnconditionalAuthorizer = h.api.auth.Authorizer
	if h.api.auth.RBAC {
		authorize = h.gate.standInForRBAC(authorize)
	}
	recording, err := h.prepareAudit(settings.Audit)
	if err != nil {
		return nil, err
	}
	return chain.New(chain.Options{
		Names:          settings.Chain,
		Extra:          h.flowStages(settings),
		Authenticator:  h.api.auth.Authenticator,
		Authorizer:     authorize,
		Audit:          recording,
		Drain:          h.drain,
		RequestTimeout: settings.RequestTimeout,
		AllowedOrigins: settings.CORS.AllowedOrigins,
		Observer:       h.api.metrics,
		Logger:         h.logger,
	}, h.api.metrics.Instrument(router))
}

func (h *host) healthOptions() health.Options {
	return health.Options{
		Storage:   h.api.storage,
		Informers: h.api.admission.Check,
		Lifecycle: h.tasks,
		Readiness: func() []health.Check { return []health.Check{{Name: "plugins", Run: h.checkPlugins}} },
		Degraded:  h.api.flow.Degraded,
		Draining:  h.drain.Draining(),
		Logger:    h.logger,
	}
}

// checkPlugins passes over flow control, since requests are served without it.
func (h *host) checkPlugins(context.Context) error {
	for _, plugin := range h.plugins.States() {
		if plugin.Down() && !slices.Contains(h.liveSettings().Chain, plugin.Name) {
			return fmt.Errorf("plugin %s is %s", plugin.Name, plugin.State)
		}
	}
	return nil
}
