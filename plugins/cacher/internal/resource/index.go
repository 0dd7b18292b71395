package resource

import (
	"fmt"
	"iter"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

const (
	// maxIndexes bounds what clients can make each write cost, by selecting on ever new labels.
	maxIndexes = 16
	// Building an index visits every object, and holds up the whole cache. It pays for a request that
	// would otherwise visit at least minScan objects, and one in scanShare of them all.
	minScan, scanShare = 32, 16
)

// reader finds the term that an object is filed under.
type reader func(*object) (term []byte, present, ok bool)

// index files a resource's objects by one label or field. The first request that it pays for builds it.
//
// It only narrows the candidates, each of which is still judged, so it must hold every object that could
// match. Scanning instead would make a node's list of its Pods cost as much as the list of all.
type index struct {
	tree
	read reader
	// unreadable counts the objects that could not be filed. While there are any, lists scan.
	unreadable int
}

func (x *index) add(o *object) {
	term, present, ok := x.read(o)
	if !ok {
		x.unreadable++
	} else if present {
		x.put(string(term), o.Key, o)
	}
}

func (x *index) remove(o *object) {
	term, present, ok := x.read(o)
	if !ok {
		x.unreadable--
	} else if present {
		x.put(string(term), o.Key, nil)
	}
}

// equality is a requirement that an index can serve.
type equality struct {
	indexes    map[string]*index
	name, term string
	read       reader
}

func (r *Resource) equalities(request *cache.RangeRequest) iter.Seq[equality] {
	return func(yield func(equality) bool) {
		for _, field := range request.Fields {
			if !yield(equality{r.fields, fmt.Sprint(field.Path), field.Value, func(o *object) ([]byte, bool, bool) {
				value, ok := stored.ReadField(o.Value, field.Path)
				return value, true, ok
			}}) {
				return
			}
		}
		for _, label := range request.Labels {
			if label.Negated || len(label.Values) != 1 {
				continue
			}
			if !yield(equality{r.labels, label.Key, label.Values[0], func(o *object) ([]byte, bool, bool) {
				labels, ok := o.readLabels()
				value, present := labels.Get(label.Key)
				return value, present, ok
			}}) {
				return
			}
		}
	}
}

// narrowest returns the tree and the term with the fewest objects that include all selected ones.
// It builds one index at most.
func (r *Resource) narrowest(request *cache.RangeRequest) (best tree, bestTerm string) {
	best, fewest := r.objects, r.objects.count("", request.Span)
	consider := func(e equality) {
		if x := e.indexes[e.name]; x != nil && x.unreadable == 0 {
			if count := x.count(e.term, request.Span); count < fewest {
				best, bestTerm, fewest = x.tree, e.term, count
			}
		}
	}
	for e := range r.equalities(request) {
		if fewest <= 1 {
			break
		}
		consider(e)
	}
	if fewest < max(minScan, r.objects.Len()/scanShare) {
		return best, bestTerm
	}
	for e := range r.equalities(request) {
		if e.indexes[e.name] == nil && makeRoom(e.indexes) {
			e.indexes[e.name] = r.build(e.read)
			consider(e)
			break
		}
	}
	return best, bestTerm
}

// makeRoom reports whether another index fits. One that files nothing gives way, so that selectors
// for labels that nobody sets can't crowd out the useful ones.
func makeRoom(indexes map[string]*index) bool {
	for name, x := range indexes {
		if len(indexes) == maxIndexes && x.Len() == 0 {
			delete(indexes, name)
		}
	}
	return len(indexes) < maxIndexes
}

func (r *Resource) build(read reader) *index {
	x := &index{tree: newTree(), read: read}
	r.objects.Scan(func(e entry) bool {
		x.add(e.object)
		return true
	})
	return x
}
