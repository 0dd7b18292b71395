// Package registration keeps a local APIService for each group version that the host serves.
package registration

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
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
	client   *kube.Client
	services *kube.Mirror[*api.APIService]
	crds     *kube.Mirror[*api.CRD]
	queue    *kube.Queue[string]
	start    sync.Once
	// wentLive closes when live is set.
	wentLive chan struct{}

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

// New must be called before services runs.
func New(client *kube.Client, services *kube.Mirror[*api.APIService], logger hclog.Logger) *Registrar {
	r := &Registrar{
		client: client, services: services, wentLive: make(chan struct{}),
		builtin: map[string]api.APIServiceSpec{}, custom: map[string]*customAPI{}, due: map[string]bool{},
	}
	r.crds = kube.NewMirror(client, kube.Collection{Path: api.CRDs}, kube.MirrorOptions[*api.CRD]{
		Unreadable: kube.StandInForUnreadable, Logger: logger,
		// kubectl keeps a copy of the whole schema in an annotation.
		Trim: func(crd *api.CRD) { crd.Labels, crd.Annotations = nil, nil },
	})
	r.queue = kube.NewQueue(r.reconcile, kube.QueueOptions{Logger: logger})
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

// Run keeps the APIServices right until ctx ends. The mirror of them must be filled.
func (r *Registrar) Run(ctx context.Context, builtin []delegate.API) {
	r.start.Do(func() { r.registerBuiltin(builtin) })
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { r.queue.Run(ctx) })
	if slices.ContainsFunc(builtin, func(served delegate.API) bool { return served.Group == "apiextensions.k8s.io" }) {
		running.Go(func() { r.crds.Run(ctx) })
		if r.crds.Await(ctx) != nil {
			return
		}
	}
	r.goLive()
}

// Settle returns when Run has put the APIServices right.
func (r *Registrar) Settle(ctx context.Context) error {
	select {
	case <-r.wentLive:
		return r.queue.Settle(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Registrar) registerBuiltin(builtin []delegate.API) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, service := range r.services.List() {
		r.due[service.Name] = service.Labels[api.AutoManagedLabel] == onStart
	}
	for _, served := range builtin {
		if served.Group == "apiregistration.k8s.io" {
			continue // It holds the APIServices, and has none.
		}
		spec := api.APIServiceSpec{
			Group: served.Group, Version: served.Version,
			GroupPriority: served.GroupPriority, VersionPriority: served.VersionPriority,
		}
		name := nameOf(spec)
		r.builtin[name], r.due[name] = spec, true
		r.queue.Add(name)
	}
}

func (r *Registrar) goLive() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.live {
		return
	}
	for _, service := range r.services.List() {
		r.queue.Add(service.Name)
	}
	for name := range r.custom {
		r.queue.Add(name)
	}
	r.live = true
	close(r.wentLive)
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
		spec := api.APIServiceSpec{
			Group: crd.Spec.Group, Version: version.Name,
			GroupPriority: crdGroupPriority, VersionPriority: crdVersionPriority,
		}
		name := nameOf(spec)
		custom, known := r.custom[name]
		if !known {
			custom = &customAPI{spec: spec}
			r.custom[name] = custom
		}
		custom.crds += change
		if custom.crds == 0 {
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
		labels := map[string]string{api.AutoManagedLabel: how}
		return &api.APIService{Metadata: kube.Metadata{Name: name, Labels: labels}, Spec: spec}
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
	if err := r.converge(ctx, r.services.Get("", name), wanted, due); err != nil {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.due, name)
	return nil
}

func (r *Registrar) converge(ctx context.Context, current, wanted *api.APIService, due bool) error {
	if wanted != nil && wanted.Labels[api.AutoManagedLabel] == onStart && !due {
		return nil
	}
	if current == nil {
		if wanted == nil {
			return nil
		}
		return api.Create(ctx, r.client, api.APIServices, wanted)
	}
	path := api.APIServices + "/" + current.Name
	how := current.Labels[api.AutoManagedLabel]
	// A write that is overtaken counts as a failure, or it would use up the one look.
	switch {
	case how != always && (how != onStart || !due):
		return nil
	case wanted == nil:
		unchanged := kube.Preconditions{UID: current.UID, ResourceVersion: current.ResourceVersion}
		return r.client.Delete(ctx, path, kube.DeleteOptions{Preconditions: unchanged})
	case wanted.Spec == current.Spec:
		return nil
	}
	return api.Patch(ctx, r.client, path, current.Metadata, map[string]any{"spec": map[string]any{
		"groupPriorityMinimum": wanted.Spec.GroupPriority, "versionPriority": wanted.Spec.VersionPriority,
		"service": nil, "caBundle": nil, "insecureSkipTLSVerify": nil,
	}})
}
