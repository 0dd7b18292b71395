// Package registration keeps a local APIService for each group version that the host serves.
package registration

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/queue"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

// The values of the automanaged label. An APIService with neither is its owner's, and is left alone.
const (
	// onStart marks a built-in API, which is put right once in each process.
	onStart = "onstart"
	// always marks a CRD's API, which is kept right.
	always = "true"
)

const (
	crdGroupPriority   = 1000
	crdVersionPriority = 100
)

// Registrar writes the APIServices.
type Registrar struct {
	ctx      context.Context
	client   *api.Client
	services *api.Mirror[api.APIService]
	crds     *api.Mirror[api.CRD]
	queue    *queue.Queue
	start    sync.Once

	mutex sync.Mutex
	// live is set once every CRD is known. Before that, an APIService that looks unwanted may not be.
	live    bool
	builtin map[string]api.APIServiceSpec
	custom  map[string]*customAPI
	// due holds the names whose one look in this process is still to come.
	due map[string]bool
}

// customAPI is a group version, and how many CRDs serve it.
type customAPI struct {
	spec api.APIServiceSpec
	crds int
}

// New must be called before services runs. All that Start begins ends with ctx.
func New(ctx context.Context, client *api.Client, services *api.Mirror[api.APIService], logger hclog.Logger) *Registrar {
	r := &Registrar{
		ctx: ctx, client: client, services: services, crds: api.NewMirror[api.CRD](client, api.CRDs, nil),
		builtin: map[string]api.APIServiceSpec{}, custom: map[string]*customAPI{}, due: map[string]bool{},
	}
	r.queue = queue.New(ctx, logger, r.reconcile)
	r.crds.OnChange(r.recount)
	services.OnChange(func(before, after *api.APIService) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if r.live {
			r.queue.Add(cmp.Or(after, before).Name)
		}
	})
	return r
}

// Start returns when the APIServices are right, and goes on keeping them so. The mirror of them
// must be filled. It may be called again.
func (r *Registrar) Start(ctx context.Context, builtin []delegate.API) error {
	hasCRDs := slices.ContainsFunc(builtin, func(served delegate.API) bool { return served.Group == "apiextensions.k8s.io" })
	r.start.Do(func() {
		r.registerBuiltin(builtin)
		if hasCRDs {
			go r.crds.Run(r.ctx)
		}
	})
	if hasCRDs {
		if err := r.crds.Await(ctx); err != nil {
			return err
		}
	}
	r.goLive()
	return r.queue.Settle(ctx)
}

func (r *Registrar) registerBuiltin(builtin []delegate.API) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, service := range r.services.List() {
		r.due[service.Name] = service.Labels.AutoManaged == onStart
	}
	for _, served := range builtin {
		if served.Group == "apiregistration.k8s.io" {
			continue // It holds the APIServices, and has none.
		}
		spec := api.APIServiceSpec{Group: served.Group, Version: served.Version, GroupPriority: served.GroupPriority, VersionPriority: served.VersionPriority}
		name := nameOf(spec)
		r.builtin[name], r.due[name] = spec, true
		r.queue.Add(name)
	}
}

func (r *Registrar) goLive() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.live = true
	for _, service := range r.services.List() {
		r.queue.Add(service.Name)
	}
	for name := range r.custom {
		r.queue.Add(name)
	}
}

func nameOf(spec api.APIServiceSpec) string { return spec.Version + "." + spec.Group }

// recount does work in proportion to one CRD's versions, however many CRDs there are.
func (r *Registrar) recount(before, after *api.CRD) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.count(after, 1)
	r.count(before, -1)
}

func (r *Registrar) count(crd *api.CRD, change int) {
	if crd == nil {
		return
	}
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		spec := api.APIServiceSpec{Group: crd.Spec.Group, Version: version.Name, GroupPriority: crdGroupPriority, VersionPriority: crdVersionPriority}
		name := nameOf(spec)
		custom, known := r.custom[name]
		if !known {
			custom = &customAPI{spec: spec}
			r.custom[name] = custom
		}
		if custom.crds += change; custom.crds == 0 {
			delete(r.custom, name)
		}
		if r.live && (!known || custom.crds == 0) {
			r.queue.Add(name)
		}
	}
}

// wanted returns the APIService that should exist, or nil, and whether its one look is due.
func (r *Registrar) wanted(name string) (*api.APIService, bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	managed := func(how string, spec api.APIServiceSpec) *api.APIService {
		return &api.APIService{Metadata: api.Metadata{Name: name, Labels: api.Labels{AutoManaged: how}}, Spec: spec}
	}
	if spec, found := r.builtin[name]; found {
		return managed(onStart, spec), r.due[name]
	}
	if custom := r.custom[name]; custom != nil {
		return managed(always, custom.spec), r.due[name]
	}
	return nil, r.due[name]
}

func (r *Registrar) reconcile(ctx context.Context, name string) error {
	wanted, due := r.wanted(name)
	if err := r.converge(ctx, r.services.Get(name), wanted, due); err != nil {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.due, name)
	return nil
}

func (r *Registrar) converge(ctx context.Context, current, wanted *api.APIService, due bool) error {
	if wanted != nil && wanted.Labels.AutoManaged == onStart && !due {
		return nil
	}
	if current == nil {
		if wanted == nil {
			return nil
		}
		return r.client.Create(ctx, api.APIServices, wanted)
	}
	path := api.APIServices + "/" + current.Name
	switch how := current.Labels.AutoManaged; {
	case how != always && (how != onStart || !due):
		return nil
	case wanted == nil:
		return r.client.Delete(ctx, path, current.Metadata)
	case wanted.Spec == current.Spec:
		return nil
	}
	return r.client.Patch(ctx, path, current.Metadata, map[string]any{"spec": map[string]any{
		"groupPriorityMinimum": wanted.Spec.GroupPriority, "versionPriority": wanted.Spec.VersionPriority,
		"service": nil, "caBundle": nil, "insecureSkipTLSVerify": nil,
	}})
}
