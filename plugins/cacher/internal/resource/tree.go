package resource

import (
	"sort"

	"github.com/tidwall/btree"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// entry files an object under a term. In the tree of all objects, every term is empty.
type entry struct {
	term, key string
	object    *object
}

func (e entry) before(other entry) bool {
	if e.term != other.term {
		return e.term < other.term
	}
	return e.key < other.key
}

// tree is copied in constant time, and a copy can be read and changed apart from its original.
type tree struct{ *btree.BTreeG[entry] }

func newTree() tree {
	// Small nodes, because the first write after a snapshot copies those on its path.
	return tree{btree.NewBTreeGOptions(entry.before, btree.Options{NoLocks: true, Degree: 16})}
}

func (t tree) snapshot() tree { return tree{t.Copy()} }

// put files the key's object under term or, given nil, takes it out.
func (t tree) put(term, key string, object *object) {
	if object == nil {
		t.Delete(entry{term: term, key: key})
	} else {
		t.Set(entry{term, key, object})
	}
}

// count returns how many keys of span are filed under term, without visiting them.
func (t tree) count(term string, span storage.Span) int {
	end := entry{term: term, key: span.End}
	if span.End == "" {
		end = entry{term: term + "\x00"}
	}
	return max(t.rank(end)-t.rank(entry{term: term, key: span.Start}), 0)
}

func (t tree) rank(pivot entry) int {
	return sort.Search(t.Len(), func(i int) bool {
		found, _ := t.GetAt(i)
		return !found.before(pivot)
	})
}
