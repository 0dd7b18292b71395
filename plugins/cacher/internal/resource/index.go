package resource

import (
	"fmt"

	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/metadata"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
)

// maxIndexes bounds what clients can make each write cost, by selecting on ever new labels.
const maxIndexes = 16

// index files a resource's objects by one label or field. The first request for it builds it.
type index struct {
	tree
	read func(*object) (term []byte, present, ok bool)
	// unreadable counts the objects that could not be filed. While there are any, lists scan.
	unreadable int
}

func (x *index) add(o *object) {
	if term, present, ok := x.read(o); !ok {
		x.unreadable++
	} else if present {
		x.put(string(term), o.Key, o)
	}
}

func (x *index) remove(o *object) {
	if term, present, ok := x.read(o); !ok {
		x.unreadable--
	} else if present {
		x.put(string(term), o.Key, nil)
	}
}

// narrowest returns the tree and the term with the fewest objects that include all selected ones.
func (r *Resource) narrowest(request *cache.RangeRequest) (best tree, bestTerm string) {
	best, fewest := r.objects, r.objects.count("", request.Span)
	if fewest <= 1 {
		return best, ""
	}
	consider := func(x *index, term string) {
		if x == nil || x.unreadable > 0 {
			return
		}
		if count := x.count(term, request.Span); count < fewest {
			best, bestTerm, fewest = x.tree, term, count
		}
	}
	for _, field := range request.Fields {
		consider(r.index(r.fields, fmt.Sprint(field.Path), func(o *object) ([]byte, bool, bool) {
			value, ok := metadata.ReadField(o.Value, field.Path)
			return value, true, ok
		}), field.Value)
	}
	for _, label := range request.Labels {
		if label.Negated || len(label.Values) != 1 {
			continue
		}
		consider(r.index(r.labels, label.Key, func(o *object) ([]byte, bool, bool) {
			labels, ok := o.readLabels()
			value, present := labels.Get(label.Key)
			return value, present, ok
		}), label.Values[0])
	}
	return best, bestTerm
}

// index returns the named index, or nil if there is no room for it. An index that files nothing
// makes room, so that selectors for labels that nobody sets can't crowd out the useful ones.
func (r *Resource) index(indexes map[string]*index, name string, read func(*object) ([]byte, bool, bool)) *index {
	if x := indexes[name]; x != nil {
		return x
	}
	for other, x := range indexes {
		if len(indexes) == maxIndexes && x.Len() == 0 {
			delete(indexes, other)
		}
	}
	if len(indexes) == maxIndexes {
		return nil
	}
	x := &index{tree: newTree(), read: read}
	r.objects.Scan(func(e entry) bool {
		x.add(e.object)
		return true
	})
	indexes[name] = x
	return x
}
