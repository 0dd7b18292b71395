package delegated

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// UnlessUnsynced holds notFound back while a plugin may yet claim the path. On a false 404 the
// garbage collector would delete the dependents of an owner that exists.
func (p *Plugins) UnlessUnsynced(notFound http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/apis/") {
			notFound.ServeHTTP(w, r)
			return
		}
		if !p.awaitSync(r.Context()) {
			respond.Error(w, r, respond.TooEarly())
			return
		}
		// The routes may have come since the request passed the plugins.
		p.mutex.RLock()
		order := p.order
		p.mutex.RUnlock()
		again := notFound
		for _, name := range slices.Backward(order) {
			again = p.Handler(name, again)
		}
		again.ServeHTTP(w, r)
	})
}

// WholeGroupList holds /apis back while a plugin may yet add to it. From a list that lacks a
// group, the namespace controller would finalize a namespace that still has that group's objects.
func (p *Plugins) WholeGroupList(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.TrimRight(r.URL.Path, "/") == "/apis" && !p.awaitSync(r.Context()) && !p.neededToSync(r.Context()) {
			respond.Error(w, r, respond.TooEarly())
			return
		}
		next.ServeHTTP(w, r)
	})
}

// awaitSync reports whether every plugin has told its routes. It waits a while for them, so that
// a reload which enables one fails no request.
func (p *Plugins) awaitSync(ctx context.Context) bool {
	if p.unsynced() == nil {
		return true
	}
	if p.neededToSync(ctx) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, p.options.Timeout)
	defer cancel()
	for plugin := p.unsynced(); plugin != nil; plugin = p.unsynced() {
		if plugin.awaitRoutes(ctx) != nil {
			return false
		}
	}
	return true
}

// unsynced returns a plugin that has not told its routes, if there is one.
func (p *Plugins) unsynced() *remote {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	for _, plugin := range p.inUse {
		select {
		case <-plugin.synced: // By now discovery shows its routes too.
		default:
			return plugin
		}
	}
	return nil
}

// neededToSync is true for the requests of the host and of the delegates, on which routes may wait.
func (p *Plugins) neededToSync(ctx context.Context) bool {
	who, internal := identity.From(ctx)
	if !internal {
		return false
	}
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	for name := range p.inUse {
		if who.GetName() == identity.Plugin(name).GetName() {
			return true
		}
	}
	return who.GetName() == identity.Host().GetName()
}
