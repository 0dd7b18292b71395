package configdecode

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Field is a field of a struct, with the key that sets it.
type Field struct {
	reflect.StructField
	Key string
}

// Fields lists a struct's fields that have a key. Its own come first, and hide those of the structs
// that it embeds. Any other type has none.
func Fields(t reflect.Type) []Field {
	if t.Kind() != reflect.Struct {
		return nil
	}
	var fields, promoted []Field
	for field := range t.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && key == "" && field.Type.Kind() == reflect.Struct:
			for _, inner := range Fields(field.Type) {
				inner.Index = slices.Concat(field.Index, inner.Index)
				promoted = append(promoted, inner)
			}
		case field.IsExported() && key != "-":
			fields = append(fields, Field{field, cmp.Or(key, field.Name)})
		}
	}
	for _, inner := range promoted {
		if !slices.ContainsFunc(fields, func(field Field) bool { return field.Key == inner.Key }) {
			fields = append(fields, inner)
		}
	}
	return fields
}

// Find returns the field of t that a written key sets: the one with exactly that key, or else one whose
// key differs only in case and underscores.
func Find(t reflect.Type, written string) (found Field, known bool) {
	for _, field := range Fields(t) {
		alike := strings.EqualFold(strings.ReplaceAll(field.Key, "_", ""), strings.ReplaceAll(written, "_", ""))
		if field.Key == written || alike && !known {
			found, known = field, true
		}
	}
	return found, known
}

// Join returns the key of something below parent, such as tls.hosts or tls.hosts[0]. Either may be empty.
func Join(parent, below string) string {
	if parent == "" || below == "" || below[0] == '[' {
		return parent + below
	}
	return parent + "." + below
}
