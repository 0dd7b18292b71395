package routes

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/kubernetes/pkg/api/legacyscheme"
	generated "k8s.io/kubernetes/pkg/generated/openapi"

	"github.com/bulkhead-project/bulkhead/host/internal/api/discovery"
	"github.com/bulkhead-project/bulkhead/host/internal/api/openapi"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd"
)

// BuiltinDelegate serves the built-in kinds, discovery and OpenAPI.
const BuiltinDelegate = "builtin"

// ownDelegates is what the delegates setting may name besides plugins.
var ownDelegates = []string{BuiltinDelegate, crd.Delegate}

func checkDelegates(settings *config.Settings) error {
	for _, name := range settings.Delegates {
		_, isPlugin := settings.Plugins[name]
		switch isOwn := slices.Contains(ownDelegates, name); {
		case !isOwn && !isPlugin:
			return fmt.Errorf("delegates: unknown delegate %q; the known ones are: %s, and the keys under plugins",
				name, strings.Join(ownDelegates, ", "))
		case isOwn && settings.Plugins[name].Enabled:
			return fmt.Errorf("plugins.%s: that is the name of one of the host's own delegates; choose another", name)
		}
	}
	if !slices.Contains(settings.Delegates, BuiltinDelegate) {
		return fmt.Errorf("delegates: %s is missing; authorization and admission read their objects from it",
			BuiltinDelegate)
	}
	return nil
}

// delegates joins those that the settings list. Each passes on the paths of the others.
func (rt router) delegates() http.Handler {
	view := rt.Directory.View(rt.settings.Delegates)
	serve := rt.Verbs.WithMinWatchTimeout(rt.settings.MinWatchTimeout)
	next := rt.Delegates.UnlessUnsynced(notFoundHandler(rt.Catalog))
	for _, name := range slices.Backward(rt.settings.Delegates) {
		switch name {
		case BuiltinDelegate:
			next = openapi.Handler(view, openapi.Options{
				Definitions: generated.GetOpenAPIDefinitions, Scheme: legacyscheme.Scheme, Logger: rt.Logger,
			}, next)
			next = discovery.Handler(view, discovery.Options{ServerAddress: rt.Port.External(rt.settings)}, next)
			next = serve.Handler(rt.Catalog, next)
		case crd.Delegate:
			next = rt.Custom.Handler(serve, next)
		default:
			next = rt.Delegates.Handler(name, next)
		}
	}
	return rt.Delegates.WholeGroupList(next)
}
