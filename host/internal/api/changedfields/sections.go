// Package changedfields spares the imported rules the parts of an object that a write leaves alone.
//
// A section is a top-level field other than the kind and the metadata, such as spec, status or data.
// Field management and strategic merging walk whole objects by reflection, which is most of what an
// update costs, yet what they make of one section never depends on another.
package changedfields

import (
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
)

type section struct {
	index int
	name  string
}

var known sync.Map // reflect.Type to []section

func sectionsOf(object reflect.Value) []section {
	if found, ok := known.Load(object.Type()); ok {
		return found.([]section)
	}
	var found []section
	for field := range object.Type().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && !field.Anonymous {
			found = append(found, section{field.Index[0], name})
		}
	}
	known.Store(object.Type(), found)
	return found
}

// shallowCopy returns an object whose own fields may be set without changing the original.
func shallowCopy(object runtime.Object) (runtime.Object, reflect.Value) {
	original := reflect.ValueOf(object).Elem()
	copied := reflect.New(original.Type())
	copied.Elem().Set(original)
	return copied.Interface().(runtime.Object), copied.Elem()
}
