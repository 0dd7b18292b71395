package watch

import (
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Attributes is what selectors can see of one stored value.
type Attributes struct {
	Labels labels.Set
	Fields fields.Set
}

// Filter selects objects by key and by attributes.
type Filter struct {
	// Prefix covers a namespace or the whole resource. Key, if set, is the only key below it.
	Prefix, Key string
	// Labels is nil where it would select all.
	Labels labels.Selector
	Fields []Field
}

// Field requires that a field has, or has not, a value.
type Field struct {
	Name, Value string
	Equal       bool
}

// Span is the keys that the filter can select.
func (f *Filter) Span() storage.Span {
	if f.Key != "" {
		return storage.Single(f.Key)
	}
	return storage.Prefix(f.Prefix)
}

// NeedsValues reports whether a key alone does not decide.
func (f *Filter) NeedsValues() bool { return f.Labels != nil || len(f.Fields) > 0 }

// Matches applies the part of the filter that needs values.
func (f *Filter) Matches(attributes Attributes) bool {
	for _, field := range f.Fields {
		if (attributes.Fields[field.Name] == field.Value) != field.Equal {
			return false
		}
	}
	return f.Labels == nil || f.Labels.Matches(attributes.Labels)
}

func (f *Filter) covers(key string) bool {
	if f.Key != "" {
		return key == f.Key
	}
	return strings.HasPrefix(key, f.Prefix)
}
