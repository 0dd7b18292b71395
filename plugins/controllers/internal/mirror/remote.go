package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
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

func remoteKey(o *api.Object) string { return o.Resource.Path(o.Namespace, o.Name) + "?remote" }

// SummarizeRemote is Summarize for an object of an extension server.
func SummarizeRemote(object *api.Object) *Object {
	r := object.Resource
	o := Summarize(remoteKey(object), r.GroupVersion().WithKind(r.Kind), &object.ObjectMeta)
	o.Remote = true
	return o
}

// Remotes mirrors the objects of extension servers, which are not in the store.
type Remotes struct {
	Env
	changed chan struct{}
}

// NewRemotes subscribes to the mirror.
func NewRemotes(env Env) *Remotes {
	r := &Remotes{Env: env, changed: make(chan struct{}, 1)}
	env.Mirror.Subscribe(func(change Change) {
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
	looks := retry.Backoff{First: firstLook, Max: lastLook}
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
			looks.Reset()
		case <-again:
		}
		again = time.After(looks.Next())
		catalog, err := r.Discovery.Refresh(ctx)
		if err != nil {
			r.Logger.Debug("cannot find the resources of extension servers", "error", err)
			continue
		}
		unwanted := maps.Clone(following)
		for _, resource := range r.Mirror.RemoteResources(catalog) {
			delete(unwanted, resource.GroupVersionResource)
			if following[resource.GroupVersionResource] == nil {
				wanted, stop := context.WithCancel(ctx)
				following[resource.GroupVersionResource] = stop
				followers.Go(func() { r.follow(wanted, resource) })
			}
		}
		for resource, stop := range unwanted {
			stop()
			delete(following, resource)
		}
		if !r.Mirror.HasRemotes() {
			again = nil
		}
	}
}

// follow keeps one resource's objects in the mirror until ctx ends, and then takes them out.
func (r *Remotes) follow(ctx context.Context, resource api.Resource) {
	objects := kube.NewMirror(r.Client.Client, resource.Collection(""), kube.MirrorOptions[*api.Object]{
		Extension: true, Trim: resource.Adopt,
		Backoff: retry.Backoff{First: firstLook, Max: lastLook}, Logger: r.Logger,
	})
	objects.OnChange(func(before, after *api.Object) {
		if after == nil || after.UID == "" {
			r.Mirror.Set(remoteKey(cmp.Or(after, before)), nil)
		} else {
			r.Mirror.Set(remoteKey(after), SummarizeRemote(after))
		}
	})
	objects.Run(ctx)
	for _, object := range objects.List() {
		r.Mirror.Set(remoteKey(object), nil)
	}
}
