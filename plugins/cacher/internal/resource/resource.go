// Package resource holds one resource's objects and recent events. It has no clock, lock or socket.
//
// Only the present is kept as a tree. A read of the past copies that tree, which takes constant
// time, and undoes the window's later events on the copy. Keeping a copy for each revision instead
// would make every write copy a path of nodes, whether or not anyone reads.
package resource

import (
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Resource is not safe for concurrent use, but the snapshots that it returns stand apart from it.
type Resource struct {
	*Window
	objects        tree
	labels, fields map[string]*index
}

// New returns a resource with no objects, whose events are those of window.
func New(window *Window) *Resource {
	return &Resource{Window: window, objects: newTree(), labels: map[string]*index{}, fields: map[string]*index{}}
}

// Objects returns how many objects there are.
func (r *Resource) Objects() int { return r.objects.Len() }

// Get returns the key's present item, which has Revision 0 if it is absent.
func (r *Resource) Get(key string) storage.Item {
	if found, ok := r.objects.Get(entry{key: key}); ok {
		return found.object.Item
	}
	return storage.Item{Key: key}
}

// Load adds an item that was listed.
func (r *Resource) Load(item storage.Item) { r.replace(item.Key, &object{Item: item}) }

// Apply makes a change, and records it in the window.
func (r *Resource) Apply(event storage.Event, now time.Time) {
	var next *object
	if !event.Deleted {
		next = &object{Item: storage.Item{Key: event.Key, Value: event.Value, Revision: event.Revision}}
	}
	if previous := r.replace(event.Key, next); previous != nil {
		event.Previous = previous.Value // The same bytes, which the window may hold already.
	}
	r.Append(event, now)
}

func (r *Resource) replace(key string, next *object) *object {
	var old entry
	if next == nil {
		old, _ = r.objects.Delete(entry{key: key})
	} else {
		old, _ = r.objects.Set(entry{key: key, object: next})
	}
	for _, indexes := range [...]map[string]*index{r.labels, r.fields} {
		for _, x := range indexes {
			if old.object != nil {
				x.remove(old.object)
			}
			if next != nil {
				x.add(next)
			}
		}
	}
	return old.object
}
