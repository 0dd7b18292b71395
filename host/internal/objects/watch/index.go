package watch

import (
	"iter"
	"strings"
)

// index finds the cursors that an event may concern without looking at the others. Each cursor is
// filed once, under the narrowest thing that its filter requires.
type index struct {
	slots map[slot]map[*Cursor]struct{}
	// fields counts the cursors filed under each field name.
	fields map[string]int
	// selective counts the cursors that need values decoded.
	selective int
}

// slot is a field's value or, with no field, a key or a key prefix.
type slot struct{ field, value string }

func newIndex() *index {
	return &index{slots: map[slot]map[*Cursor]struct{}{}, fields: map[string]int{}}
}

func slotOf(filter *Filter) slot {
	if filter.Key != "" {
		return slot{value: filter.Key}
	}
	for _, field := range filter.Fields {
		if field.Equal && field.Name != "" {
			return slot{field.Name, field.Value}
		}
	}
	return slot{value: filter.Prefix}
}

func (x *index) add(cursor *Cursor) {
	place := slotOf(&cursor.filter)
	if x.slots[place] == nil {
		x.slots[place] = map[*Cursor]struct{}{}
	}
	x.slots[place][cursor] = struct{}{}
	x.count(cursor, place, 1)
}

func (x *index) remove(cursor *Cursor) {
	place := slotOf(&cursor.filter)
	delete(x.slots[place], cursor)
	if len(x.slots[place]) == 0 {
		delete(x.slots, place)
	}
	x.count(cursor, place, -1)
}

func (x *index) count(cursor *Cursor, place slot, delta int) {
	if cursor.filter.NeedsValues() {
		x.selective += delta
	}
	if place.field != "" {
		if x.fields[place.field] += delta; x.fields[place.field] == 0 {
			delete(x.fields, place.field)
		}
	}
}

// all yields every cursor. Here and in concerned, the loop may remove the cursor that it was given.
func (x *index) all() iter.Seq[*Cursor] {
	return func(yield func(*Cursor) bool) {
		for _, cursors := range x.slots {
			for cursor := range cursors {
				if !yield(cursor) {
					return
				}
			}
		}
	}
}

// concerned yields, once each, the cursors whose slot the event touches. root is the resource's prefix.
func (x *index) concerned(e *event, root string, describe Describe) iter.Seq[*Cursor] {
	places := []slot{{value: root}}
	if e.key != root {
		places = append(places, slot{value: e.key})
	}
	if end := strings.IndexByte(e.key[len(root):], '/'); end >= 0 && len(root)+end+1 < len(e.key) {
		places = append(places, slot{value: e.key[:len(root)+end+1]})
	}
	for field := range x.fields {
		for _, version := range e.versions() {
			if version == nil {
				continue
			}
			if version.describe(describe); version.unreadable {
				return x.all()
			}
			if place := (slot{field, version.attributes.Fields[field]}); place != places[len(places)-1] {
				places = append(places, place)
			}
		}
	}
	return func(yield func(*Cursor) bool) {
		for _, place := range places {
			for cursor := range x.slots[place] {
				if !yield(cursor) {
					return
				}
			}
		}
	}
}
