package watch

import (
	"iter"
	"strings"
)

// index finds the cursors that an event may concern without looking at the others. Each cursor is
// filed once, under the narrowest thing that its filter requires, so whatever it could select before or
// after an event falls in its bucket. Asking every cursor would cost each write to a Pod one test per node.
type index struct {
	buckets map[bucket]map[*Cursor]struct{}
	// fields counts the cursors filed under each field name.
	fields map[string]int
	// selective counts the cursors that need values decoded.
	selective int
}

// bucket is a field's value or, with no field, a key or a key prefix.
type bucket struct{ field, value string }

func newIndex() *index {
	return &index{buckets: map[bucket]map[*Cursor]struct{}{}, fields: map[string]int{}}
}

func bucketOf(filter *Filter) bucket {
	if filter.Key != "" {
		return bucket{value: filter.Key}
	}
	for _, field := range filter.Fields {
		if field.Equal && field.Name != "" {
			return bucket{field.Name, field.Value}
		}
	}
	return bucket{value: filter.Prefix}
}

func (x *index) add(cursor *Cursor) {
	place := bucketOf(&cursor.filter)
	if x.buckets[place] == nil {
		x.buckets[place] = map[*Cursor]struct{}{}
	}
	x.buckets[place][cursor] = struct{}{}
	x.count(cursor, place, 1)
}

func (x *index) remove(cursor *Cursor) {
	place := bucketOf(&cursor.filter)
	delete(x.buckets[place], cursor)
	if len(x.buckets[place]) == 0 {
		delete(x.buckets, place)
	}
	x.count(cursor, place, -1)
}

func (x *index) count(cursor *Cursor, place bucket, delta int) {
	if cursor.filter.NeedsValues() {
		x.selective += delta
	}
	if place.field != "" {
		x.fields[place.field] += delta
		if x.fields[place.field] == 0 {
			delete(x.fields, place.field)
		}
	}
}

// all yields every cursor. Here and in concerned, the loop may remove the cursor that it was given.
func (x *index) all() iter.Seq[*Cursor] {
	return func(yield func(*Cursor) bool) {
		for _, cursors := range x.buckets {
			for cursor := range cursors {
				if !yield(cursor) {
					return
				}
			}
		}
	}
}

// concerned yields, once each, the cursors whose bucket the event touches. root is the resource's prefix.
func (x *index) concerned(e *event, root string, describe Describe) iter.Seq[*Cursor] {
	places := []bucket{{value: root}}
	if e.key != root {
		places = append(places, bucket{value: e.key})
	}
	if end := strings.IndexByte(e.key[len(root):], '/'); end >= 0 && len(root)+end+1 < len(e.key) {
		places = append(places, bucket{value: e.key[:len(root)+end+1]})
	}
	for field := range x.fields {
		for _, version := range e.versions() {
			if version == nil {
				continue
			}
			version.describe(describe)
			if version.unreadable {
				return x.all()
			}
			if place := (bucket{field, version.attributes.Fields[field]}); place != places[len(places)-1] {
				places = append(places, place)
			}
		}
	}
	return func(yield func(*Cursor) bool) {
		for _, place := range places {
			for cursor := range x.buckets[place] {
				if !yield(cursor) {
					return
				}
			}
		}
	}
}
