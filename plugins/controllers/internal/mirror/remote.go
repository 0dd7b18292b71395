package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/work"
)

// Discovery trails a change of an APIService, and an extension server's resources change with no
// notice. So it is read at pauses that double between these two.
const firstLook, lastLook = 50 * time.Millisecond, 30 * time.Second

// RemoteVersions returns the group versions that extension servers serve.
func (m *Mirror) RemoteVersions() map[schema.GroupVersion]bool {
	versions := map[schema.GroupVersion]bool{}
	for _, service := range m.All(APIService) {
		if service.delegates {
			version, group, _ := strings.Cut(service.Name, ".")
			versions[schema.GroupVersion{Group: group, Version: version}] = true
		}
	}
	return versions
}

// Incomplete returns an error that names the group versions whose resources the catalog lacks, if any.
func (m *Mirror) Incomplete(catalog *api.Catalog) error {
	expected := m.RemoteVersions()
	maps.Copy(expected, catalog.Current)
	var failing []string
	for version := range expected {
		if !catalog.Current[version] {
			failing = append(failing, version.String())
		}
	}
	if len(failing) == 0 {
		return nil
	}
	slices.Sort(failing)
	return fmt.Errorf("discovery failed for %s", strings.Join(failing, ", "))
}

// RemoteResources returns the resources of extension servers whose objects can be dependents.
func (m *Mirror) RemoteResources(catalog *api.Catalog) []api.Resource {
	versions := m.RemoteVersions()
	return slices.DeleteFunc(slices.Clone(catalog.Resources), func(r api.Resource) bool {
		return !versions[r.GroupVersion()] || !r.Supports("get", "list", "watch", "delete")
	})
}

// HasRemotes reports whether any extension server is registered.
func (m *Mirror) HasRemotes() bool { return len(m.RemoteVersions()) > 0 }

// SummarizeRemote is Summarize for an object of an extension server.
func SummarizeRemote(object *api.Object) *Object {
	r := object.Resource
	o := Summarize(r.Path(object.Namespace, object.Name)+"?remote", r.GroupVersion().WithKind(r.Kind), &object.ObjectMeta)
	o.Remote = true
	return o
}

// Remotes mirrors the objects of extension servers, which are not in the store.
type Remotes struct {
	mirror    *Mirror
	client    *api.Client
	discovery *api.Discovery
	logger    hclog.Logger
	changed   chan struct{}
}

// NewRemotes subscribes to m.
func NewRemotes(m *Mirror, client *api.Client, discovery *api.Discovery, logger hclog.Logger) *Remotes {
	r := &Remotes{mirror: m, client: client, discovery: discovery, logger: logger, changed: make(chan struct{}, 1)}
	m.Subscribe(func(change Change) {
		if change.Object().delegates || change.Old != nil && change.Old.delegates {
			select {
			case r.changed <- struct{}{}:
			default:
			}
		}
	})
	return r
}

// Run keeps one watch on each remote resource until ctx ends.
func (r *Remotes) Run(ctx context.Context) {
	var followers sync.WaitGroup
	defer followers.Wait()
	following := map[schema.GroupVersionResource]context.CancelFunc{}
	var again <-chan time.Time
	for pause := firstLook; ; pause = min(2*pause, lastLook) {
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
			pause = firstLook
		case <-again:
		}
		again = time.After(pause)
		catalog, err := r.discovery.Refresh(ctx)
		if err != nil {
			r.logger.Debug("cannot find the resources of extension servers", "error", err)
			continue
		}
		unwanted := maps.Clone(following)
		for _, resource := range r.mirror.RemoteResources(catalog) {
			if delete(unwanted, resource.GroupVersionResource); following[resource.GroupVersionResource] == nil {
				wanted, stop := context.WithCancel(ctx)
				following[resource.GroupVersionResource] = stop
				followers.Go(func() { r.follow(wanted, resource) })
			}
		}
		for resource, stop := range unwanted {
			stop()
			delete(following, resource)
		}
		if !r.mirror.HasRemotes() {
			again = nil
		}
	}
}

func (r *Remotes) follow(ctx context.Context, resource api.Resource) {
	known := map[string]bool{}
	record := func(object *api.Object, deleted bool) {
		o := SummarizeRemote(object)
		if deleted || o.UID == "" {
			delete(known, o.Key)
			r.mirror.Set(o.Key, nil)
		} else {
			known[o.Key] = true
			r.mirror.Set(o.Key, o)
		}
	}
	replace := func(objects []*api.Object) {
		before := known
		known = map[string]bool{}
		for _, object := range objects {
			record(object, false)
		}
		for key := range before {
			if !known[key] {
				r.mirror.Set(key, nil)
			}
		}
	}
	defer replace(nil)
	for pause := firstLook; ; pause = min(2*pause, lastLook) {
		began := time.Now()
		objects, version, err := r.client.List(ctx, resource, "")
		if err == nil {
			replace(objects)
			err = r.client.Watch(ctx, resource, version, record)
		}
		if time.Since(began) > lastLook {
			pause = firstLook
		}
		if !work.Pause(ctx, pause) {
			return
		}
		r.logger.Debug("listing again", "resource", resource.GroupResource().String(), "error", err)
	}
}
