package store

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	nameField      = "metadata.name"
	namespaceField = "metadata.namespace"
)

// AttrFunc returns what selectors can see of an object.
type AttrFunc func(runtime.Object) (labels.Set, fields.Set, error)

// Selector picks objects of a collection. Nil selectors pick all.
type Selector struct {
	// Namespace is empty for all namespaces.
	Namespace string
	Labels    labels.Selector
	Fields    fields.Selector
}

func (s Selector) empty() bool {
	return (s.Labels == nil || s.Labels.Empty()) && (s.Fields == nil || s.Fields.Empty())
}

// narrow splits a selector into the part that keys decide and the part that needs the values.
// scope is the key prefix that continue tokens are relative to.
func (c *Collection) narrow(selector Selector) (filter watch.Filter, scope string) {
	namespace, name := selector.Namespace, ""
	var requirements fields.Requirements
	if selector.Fields != nil {
		requirements = selector.Fields.Requirements()
		value, ok := selector.Fields.RequiresExactMatch(namespaceField)
		if ok && namespace == "" && !strings.Contains(value, "/") {
			namespace = value
		}
		name, _ = selector.Fields.RequiresExactMatch(nameField)
	}
	if !c.kind.Namespaced {
		namespace = ""
	}
	scope = c.scope(namespace)
	filter.Prefix = scope
	if key, err := c.key(namespace, name); err == nil {
		filter.Key = key
	}
	for _, requirement := range requirements {
		equal := requirement.Operator != selection.NotEquals
		decided := requirement.Field == nameField && filter.Key != "" && requirement.Value == name ||
			requirement.Field == namespaceField && namespace != "" && requirement.Value == namespace
		if !equal || !decided {
			field := watch.Field{Name: requirement.Field, Value: requirement.Value, Equal: equal}
			filter.Fields = append(filter.Fields, field)
		}
	}
	if selector.Labels != nil && !selector.Labels.Empty() {
		filter.Labels = selector.Labels
	}
	return filter, scope
}

func (c *Collection) describe(item storage.Item) (watch.Attributes, error) {
	object, err := c.Decode(item)
	if err != nil {
		return watch.Attributes{}, err
	}
	return c.attributes(object)
}

func (c *Collection) attributes(object runtime.Object) (watch.Attributes, error) {
	if c.kind.Attrs != nil {
		labelSet, fieldSet, err := c.kind.Attrs(object)
		return watch.Attributes{Labels: labelSet, Fields: fieldSet}, err
	}
	metadata, err := meta.Accessor(object)
	if err != nil {
		return watch.Attributes{}, err
	}
	return watch.Attributes{
		Labels: metadata.GetLabels(),
		Fields: fields.Set{nameField: metadata.GetName(), namespaceField: metadata.GetNamespace()},
	}, nil
}
