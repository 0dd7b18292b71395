// Package delegation is the host's side of the delegate contract. It keeps the routes that each
// plugin has pushed, so a request that is not the plugin's costs one map look-up, whatever state
// the plugin is in.
package delegation

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/directory"
	"github.com/bulkhead-project/bulkhead/host/internal/lifecycle"
	"github.com/bulkhead-project/bulkhead/host/internal/respond"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

// Options configures New.
type Options struct {
	Builtin *catalog.Catalog
	// Directory gets each plugin's group versions, under the plugin's name.
	Directory *directory.Directory
	// Socket returns a plugin's stable socket.
	Socket func(name string) string
	Logger hclog.Logger
}

// Plugins holds the delegates that are plugins. It outlasts reloads, and so do their routes.
type Plugins struct {
	options Options
	builtin []delegate.API

	mutex sync.RWMutex
	inUse map[string]*remote
	// clientCAs is what the plugins in use are told.
	clientCAs []byte
}

// New uses no plugin yet.
func New(options Options) *Plugins {
	p := &Plugins{options: options, inUse: map[string]*remote{}}
	for _, group := range options.Builtin.Groups() {
		for _, version := range group.Versions {
			p.builtin = append(p.builtin, delegate.API{Group: group.Name, Version: version.Name, GroupPriority: group.Priority, VersionPriority: version.Priority})
		}
	}
	return p
}

// Use forgets every plugin but the named ones. Each of those gets a hook, which starts to follow
// its routes and holds up readiness until the first have come.
func (p *Plugins) Use(names []string, clientCAs []byte) lifecycle.Tasks {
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
	p.clientCAs = clientCAs

	var tasks lifecycle.Tasks
	for _, name := range names {
		if p.inUse[name] == nil {
			p.inUse[name] = newRemote(name, p.options)
		}
		plugin := p.inUse[name]
		tasks.Hooks = append(tasks.Hooks, lifecycle.Hook{Name: "sync-" + name + "-routes", GatesReadiness: true, Run: func(ctx context.Context) error {
			p.mutex.RLock()
			plugin.follow(delegate.Host{Builtin: p.builtin, ClientCAs: p.clientCAs})
			p.mutex.RUnlock()
			return plugin.awaitRoutes(ctx)
		}})
	}
	return tasks
}

// Close ends the requests that plugins are serving.
func (p *Plugins) Close() { p.Use(nil, nil) }

// Handler passes the requests that the named plugin owns to it, and all others to next.
func (p *Plugins) Handler(name string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mutex.RLock()
		plugin := p.inUse[name]
		p.mutex.RUnlock()
		if version, ok := versionOf(r.URL.Path); ok && plugin != nil && plugin.owns(version) && !p.staysHome(r, version) {
			plugin.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// UnlessUnsynced answers 503 in place of notFound while a plugin may yet claim the path. On a false
// 404 the garbage collector would delete the dependents of an owner that exists.
func (p *Plugins) UnlessUnsynced(notFound http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/apis/") || p.synced() {
			notFound.ServeHTTP(w, r)
			return
		}
		tooEarly(w, r)
	})
}

// WholeGroupList answers 503 at /apis while a plugin may yet add to it. From a list that lacks a
// group, the namespace controller would finalize a namespace that still has that group's objects.
func (p *Plugins) WholeGroupList(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.TrimRight(r.URL.Path, "/") == "/apis" && !p.synced() && !p.neededToSync(r.Context()) {
			tooEarly(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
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

func tooEarly(w http.ResponseWriter, r *http.Request) {
	early := apierrors.NewServiceUnavailable("the request has been made before all known HTTP paths have been installed, please try again")
	early.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	respond.Error(w, r, early)
}

func (p *Plugins) synced() bool {
	p.mutex.RLock()
	defer p.mutex.RUnlock()
	for _, plugin := range p.inUse {
		if plugin.routes.Load() == nil {
			return false
		}
	}
	return true
}
