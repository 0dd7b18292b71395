// Package delegated is the host's side of the delegate contract. It keeps the routes that each
// plugin has pushed, so a request that is not the plugin's costs one map look-up, whatever state
// the plugin is in.
package delegated

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

// Options configures New.
type Options struct {
	Builtin *catalog.Catalog
	// Directory gets each plugin's group versions, under the plugin's name.
	Directory *groupversions.Directory
	// Plugin returns the plugin with that key.
	Plugin func(name string) *pluginhost.Handle
	// Timeout is how long a request that depends on a new plugin's routes waits for them.
	Timeout time.Duration
	Logger  hclog.Logger
}

// Plugins holds the delegates that are plugins. It outlasts reloads, and so do their routes.
type Plugins struct {
	options Options
	builtin []delegate.API

	mutex sync.RWMutex
	inUse map[string]*remote
	// order is the names in use, as the delegates setting lists them.
	order []string
	// clientCAs is what the plugins in use are told.
	clientCAs []byte
}

// New uses no plugin yet.
func New(options Options) *Plugins {
	p := &Plugins{options: options, inUse: map[string]*remote{}}
	for _, group := range options.Builtin.Groups() {
		for _, version := range group.Versions {
			p.builtin = append(p.builtin, delegate.API{
				Group: group.Name, Version: version.Name, GroupPriority: group.Priority,
				VersionPriority: version.Priority,
			})
		}
	}
	return p
}

// Use forgets every plugin but the named ones. Each of those gets a hook, which starts to follow
// its routes and holds up readiness until the first have come.
func (p *Plugins) Use(names []string, clientCAs []byte) tasks.Set {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	maps.DeleteFunc(p.inUse, func(name string, old *remote) bool {
		wanted := slices.Contains(names, name)
		if !wanted {
			old.close()
		} else if !bytes.Equal(clientCAs, p.clientCAs) {
			old.unfollow()
		}
		return !wanted
	})
	p.order, p.clientCAs = names, clientCAs

	var declared tasks.Set
	for _, name := range names {
		if p.inUse[name] == nil {
			p.inUse[name] = newRemote(name, p.options)
		}
		plugin := p.inUse[name]
		follow := func(ctx context.Context) error {
			p.mutex.RLock()
			plugin.follow(delegate.Host{Builtin: p.builtin, ClientCAs: p.clientCAs})
			p.mutex.RUnlock()
			return plugin.awaitRoutes(ctx)
		}
		hook := tasks.Hook{Name: "sync-" + name + "-routes", GatesReadiness: true, Run: follow}
		declared.Hooks = append(declared.Hooks, hook)
	}
	return declared
}

// Close ends the requests that plugins are serving.
func (p *Plugins) Close() { p.Use(nil, nil) }

// Handler passes the requests that the named plugin owns to it, and all others to next.
func (p *Plugins) Handler(name string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mutex.RLock()
		plugin := p.inUse[name]
		p.mutex.RUnlock()
		version, ok := versionOf(r.URL.Path)
		if ok && plugin != nil && plugin.owns(version) && !p.staysHome(r, version) {
			plugin.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}
