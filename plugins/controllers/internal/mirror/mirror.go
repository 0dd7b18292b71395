// Package mirror keeps the identity and the owners of every object, and tells the controllers of changes.
//
// One storage watch fills it, where a controller manager has one watch for each resource. So a CRD
// costs nothing, and its objects are seen from the first. And changes come in the store's order:
// once the mirror shows that an owner is being deleted, it shows every stored dependent made before.
// With a watch for each resource, an orphaning owner could be released ahead of an unseen dependent.
//
// The mirror says where to look. What is deleted is decided from current reads.
package mirror

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Env is what a controller works with.
type Env struct {
	Mirror    *Mirror
	Store     Store
	Client    *api.Client
	Discovery *api.Discovery
	Logger    hclog.Logger
}

// Change is one object's creation (Old is nil), update or deletion (New is nil).
type Change struct{ Old, New *Object }

// Object is the latest state that is known.
func (c Change) Object() *Object { return cmp.Or(c.New, c.Old) }

// Mirror is safe for concurrent use, once all have subscribed.
type Mirror struct {
	subscribers []func(Change)

	mu         sync.RWMutex
	byKey      map[string]*Object
	byUID      map[types.UID]*Object
	byName     map[schema.GroupKind]map[string]*Object
	dependents map[types.UID]map[*Object]struct{}
	// opaque holds the keys whose values can't be read as objects.
	opaque map[string]bool
	// folders counts the keys, opaque or not, by their part up to the last slash.
	folders map[string]int
	// revision is how far the store is mirrored, by watcher. moved is closed and replaced when either changes.
	revision int64
	watcher  storage.Watcher
	moved    chan struct{}
}

// New returns an empty mirror.
func New() *Mirror {
	return &Mirror{
		byKey: map[string]*Object{}, byUID: map[types.UID]*Object{}, dependents: map[types.UID]map[*Object]struct{}{},
		byName: map[schema.GroupKind]map[string]*Object{Namespace: {}, Definition: {}, APIService: {}},
		opaque: map[string]bool{}, folders: map[string]int{}, moved: make(chan struct{}),
	}
}

// Subscribe has changed called after each change, from several goroutines. It must not block.
func (m *Mirror) Subscribe(changed func(Change)) { m.subscribers = append(m.subscribers, changed) }

// Set records what key now holds: nothing, if next is nil.
func (m *Mirror) Set(key string, next *Object) { m.set(key, next, false) }

func (m *Mirror) set(key string, next *Object, opaque bool) {
	m.mu.Lock()
	old := m.byKey[key]
	if old != nil || m.opaque[key] {
		m.count(key, -1)
	}
	if next != nil || opaque {
		m.count(key, 1)
	}
	delete(m.opaque, key)
	if opaque {
		m.opaque[key] = true
	}
	if old != nil {
		m.remove(old)
	}
	if next != nil {
		m.add(next)
	}
	m.mu.Unlock()

	for _, changed := range m.subscribers {
		if old != nil && next != nil && old.UID != next.UID {
			changed(Change{Old: old})
			changed(Change{New: next})
		} else if old != nil || next != nil {
			changed(Change{old, next})
		}
	}
}

func (m *Mirror) count(key string, change int) {
	folder := path.Dir(key)
	m.folders[folder] += change
	if m.folders[folder] == 0 {
		delete(m.folders, folder)
	}
}

func (m *Mirror) add(o *Object) {
	m.byKey[o.Key], m.byUID[o.UID] = o, o
	if named := m.byName[o.Kind]; named != nil {
		named[o.Name] = o
	}
	for _, owner := range o.Owners {
		if m.dependents[owner.UID] == nil {
			m.dependents[owner.UID] = map[*Object]struct{}{}
		}
		m.dependents[owner.UID][o] = struct{}{}
	}
}

func (m *Mirror) remove(o *Object) {
	delete(m.byKey, o.Key)
	delete(m.byName[o.Kind], o.Name)
	if m.byUID[o.UID] == o {
		delete(m.byUID, o.UID)
	}
	for _, owner := range o.Owners {
		delete(m.dependents[owner.UID], o)
		if len(m.dependents[owner.UID]) == 0 {
			delete(m.dependents, owner.UID)
		}
	}
}

// Get returns nil for an unknown UID.
func (m *Mirror) Get(uid types.UID) *Object {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.byUID[uid]
}

// Named returns a Namespace, a Definition or an APIService, or nil.
func (m *Mirror) Named(kind schema.GroupKind, name string) *Object {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.byName[kind][name]
}

// All returns every Namespace, Definition or APIService.
func (m *Mirror) All(kind schema.GroupKind) []*Object {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.byName[kind]))
}

// Dependents returns the objects that name the UID as an owner.
func (m *Mirror) Dependents(uid types.UID) []*Object {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Keys(m.dependents[uid]))
}

// HasDependents reports whether any object names the UID as an owner.
func (m *Mirror) HasDependents(uid types.UID) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.dependents[uid]) > 0
}
