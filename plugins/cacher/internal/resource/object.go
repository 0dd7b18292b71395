package resource

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// object is one version of one key. Trees, snapshots and the window share it.
type object struct {
	storage.Item

	// Labels are read when a selector first asks, so a resource that none does costs no parsing.
	read     sync.Once
	labels   stored.Labels
	readable bool

	fingerprint atomic.Uint64
}

// skimmed works the fingerprint out once. Each list of sealed values by label asks for them all.
func (o *object) skimmed() cache.Item {
	fingerprint := cache.Fingerprint(o.fingerprint.Load())
	if fingerprint == 0 {
		fingerprint = cache.FingerprintOf(o.Value)
		o.fingerprint.Store(uint64(fingerprint))
	}
	return cache.Item{Item: storage.Item{Key: o.Key, Revision: o.Revision}, Skimmed: fingerprint}
}

func (o *object) readLabels() (stored.Labels, bool) {
	o.read.Do(func() { o.labels, o.readable = stored.ReadLabels(o.Value) })
	return o.labels, o.readable
}

// selectedBy selects, as undecided, an object that can't be judged.
func (o *object) selectedBy(request *cache.RangeRequest) (selected, undecided bool) {
	for _, requirement := range request.Labels {
		labels, ok := o.readLabels()
		if !ok {
			return true, true
		}
		value, has := labels.Get(requirement.Key)
		if has && len(requirement.Values) > 0 {
			has = slices.Contains(requirement.Values, string(value))
		}
		if has == requirement.Negated {
			return false, false
		}
	}
	for _, requirement := range request.Fields {
		value, ok := stored.ReadField(o.Value, requirement.Path)
		if !ok {
			return true, true
		}
		if string(value) != requirement.Value {
			return false, false
		}
	}
	return true, false
}
