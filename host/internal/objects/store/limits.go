package store

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Purpose is why an object is stored. It decides what a full store still takes, from its reserve.
type Purpose int

const (
	// Ordinary changes use the reserve only to make an object much smaller.
	Ordinary Purpose = iota
	// Release lets go of something, such as a finalizer or an owner. It uses the reserve unless the object grows.
	Release
	// Upkeep is what deletions wait for, such as a Lease's renewal or a terminating Pod's status. All the
	// upkeep of one object may grow it by upkeepBytes.
	Upkeep
	// Bootstrap is the host's keeping of the objects that every cluster has.
	Bootstrap
	// Deletion is the host's own mark on an object that is to go. It adds a few hundred bytes at most, and
	// no limit of the host stands in its way.
	Deletion
)

// What the host accepts must fit every backend, also once it is marked for deletion and copied under a guard.
const (
	// maxRequestBytes is etcd's default, and the least of any backend.
	maxRequestBytes = 3 << 19
	maxUpkeptBytes  = maxRequestBytes - 2<<10
	maxObjectBytes  = maxRequestBytes - 4<<10
	// keyCopies is how often a request to etcd holds the key, or a guard with the same prefix.
	keyCopies = 5

	upkeepBytes = 8 << 10
	// upkeptObjects is how many objects of a kind have their growth remembered.
	upkeptObjects = 4096
)

// fits lets an object that is over the limit already be written, as long as it does not grow. The limit
// is on what is stored, but growth is the object's own, so that the first sealing never counts as growth.
func (w *write) fits(value []byte, storedBytes int, purpose Purpose) bool {
	limit := maxObjectBytes
	if purpose == Upkeep {
		limit = maxUpkeptBytes
	}
	within := storedBytes+keyCopies*len(w.current.Key) <= limit
	if w.current.Revision == 0 {
		return within
	}
	return within || len(value) <= len(w.current.Value) || purpose == Deletion || purpose != Ordinary && !w.grows(value)
}

// usesReserve reports whether a full store should take the put.
func (w *write) usesReserve(value []byte, change Change) bool {
	switch change.Purpose {
	case Release:
		return !w.grows(value)
	case Upkeep:
		return len(value) <= len(w.current.Value) || len(value) <= w.sizeBeforeUpkeep(change.Object)+upkeepBytes
	case Bootstrap, Deletion:
		return true
	default:
		// Each put adds a whole value to the history, so one that shaves off a few bytes costs more than it frees.
		return len(value) <= len(w.current.Value)*3/4
	}
}

// grows leaves out what reading adds to the stored object, such as a default that is newer than it.
func (w *write) grows(value []byte) bool {
	if len(value) <= len(w.current.Value) {
		return false
	}
	object, err := w.decodeStored(w.current)
	if err != nil {
		return true
	}
	rewritten, err := w.encode(object)
	return err != nil || len(value) > len(rewritten)
}

func (w *write) sizeBeforeUpkeep(object runtime.Object) int {
	metadata, ok := object.(metav1.Object)
	if !ok || w.current.Revision == 0 {
		return 0
	}
	if size, known := w.upkept.Get(metadata.GetUID()); known {
		return size.(int)
	}
	w.upkept.Add(metadata.GetUID(), len(w.current.Value))
	return len(w.current.Value)
}
