package main

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/backend"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

// firstLook is how long the first routes wait for the APIs that were available to describe
// themselves. Without it, each restart of the plugin would show them as stale for a moment.
const firstLook = time.Second

// table holds a running backend for each APIService that names a Service.
type table struct {
	ctx     context.Context
	options backend.Options
	// locals holds the names of the APIServices that may lack the condition of a local one.
	locals *kube.Queue[string]

	mutex    sync.RWMutex
	backends map[string]running
	// fixed holds the routes that no backend serves. A Local one is of an APIService that a user wrote: those
	// that the plugin manages say nothing that the host does not know. A Stale one is of an APIService that
	// can't be read, and so may name a Service.
	fixed map[string]delegate.Route
	// changed is closed and replaced when the routes may differ.
	changed chan struct{}
}

type running struct {
	*backend.Backend
	stop context.CancelFunc
}

// newTable must be called before options.Services runs. Its backends end with ctx.
func newTable(ctx context.Context, options backend.Options) *table {
	t := &table{
		ctx: ctx, options: options, changed: make(chan struct{}),
		backends: map[string]running{}, fixed: map[string]delegate.Route{},
	}
	t.options.Changed = func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		t.announce()
	}
	t.locals = kube.NewQueue(func(ctx context.Context, name string) error {
		if object := options.Services.Get("", name); object != nil && object.Spec.Local() && !object.Unreadable() {
			return backend.MarkLocal(ctx, options.Client, object)
		}
		return nil
	}, kube.QueueOptions{Logger: options.Logger})
	options.Services.OnChange(t.update)
	return t
}

func (t *table) announce() {
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *table) update(before, after *api.APIService) {
	name := cmp.Or(after, before).Name
	remote := after != nil && !after.Spec.Local()
	if after != nil && !remote {
		t.locals.Add(name)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_, wasFixed := t.fixed[name]
	switch {
	case after != nil && after.Unreadable():
		version, group, _ := strings.Cut(name, ".")
		t.fixed[name] = delegate.Route{API: delegate.API{Group: group, Version: version}, Stale: true}
	case after != nil && !remote && after.Labels[api.AutoManagedLabel] == "":
		t.fixed[name] = delegate.Route{API: after.Spec.API(), Local: true}
	default:
		delete(t.fixed, name)
	}
	_, isFixed := t.fixed[name]
	old, found := t.backends[name]
	switch {
	case !found && !remote && !isFixed && !wasFixed:
		return
	case found && remote && old.Spec() == after.Spec:
		old.Edited() // Someone else may have written the condition.
		return
	case found:
		old.stop()
		delete(t.backends, name)
	}
	if remote {
		ctx, stop := context.WithCancel(t.ctx)
		next := backend.New(t.options, after, old.Backend)
		t.backends[name] = running{next, stop}
		go next.Run(ctx)
	}
	t.announce()
}

// snapshot returns the backends by name.
func (t *table) snapshot() map[string]running {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	return maps.Clone(t.backends)
}

// routes also returns a channel that closes when they may have changed. A damaged APIService does
// not claim a built-in API, which it almost surely left to the host.
func (t *table) routes(builtin ...delegate.API) ([]delegate.Route, <-chan struct{}) {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	var routes []delegate.Route
	for _, b := range t.backends {
		routes = append(routes, b.Route())
	}
	for _, route := range t.fixed {
		same := func(own delegate.API) bool { return own.Group == route.Group && own.Version == route.Version }
		if route.Local || !slices.ContainsFunc(builtin, same) {
			routes = append(routes, route)
		}
	}
	return routes, t.changed
}

// follow calls push as delegate.Delegate's Routes does.
func (t *table) follow(ctx context.Context, builtin []delegate.API, push func([]delegate.Route)) error {
	if err := t.options.Services.Await(ctx); err != nil {
		return err
	}
	t.awaitFirstLook(ctx)
	for {
		routes, changed := t.routes(builtin...)
		push(routes)
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *table) awaitFirstLook(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstLook)
	defer cancel()
	for _, b := range t.snapshot() {
		if b.Available() {
			select {
			case <-b.Examined():
			case <-ctx.Done():
			}
		}
	}
}

func (t *table) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if t.options.Services.Await(r.Context()) != nil {
		http.Error(w, "service unavailable", http.StatusServiceUnavailable)
		return
	}
	t.mutex.RLock()
	b, found := t.backends[apiServiceOf(r.URL.Path)]
	damaged := t.fixed[apiServiceOf(r.URL.Path)].Stale
	t.mutex.RUnlock()
	switch {
	case damaged:
		http.Error(w, "service unavailable", http.StatusServiceUnavailable)
	case found:
		b.ServeHTTP(w, r)
	default:
		http.NotFound(w, r)
	}
}

// apiServiceOf returns the name of the APIService that would own a path, or nothing.
func apiServiceOf(path string) string {
	below, _ := strings.CutPrefix(strings.TrimPrefix(path, "/openapi/v3"), "/apis/")
	if parts := strings.SplitN(below, "/", 3); len(parts) > 1 && parts[0] != "" {
		return parts[1] + "." + parts[0]
	}
	return ""
}
