package changedfields

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
)

// Owners records who owns the fields of one kind.
type Owners struct {
	Fields *managedfields.FieldManager
	// Convertor's results may share memory with its input. Version is what Fields manages.
	Convertor runtime.ObjectConvertor
	Version   schema.GroupVersion
}

// Update is the field manager's UpdateNoErrors, which is shown only the sections that differ.
func (o Owners) Update(current, next runtime.Object, manager string) runtime.Object {
	before, after, ok := o.differences(current, next)
	if !ok {
		return o.Fields.UpdateNoErrors(current, next, manager)
	}
	updated := o.Fields.UpdateNoErrors(before, after, manager)
	next.(metav1.Object).SetManagedFields(updated.(metav1.Object).GetManagedFields())
	return next
}

func (o Owners) differences(current, next runtime.Object) (before, after runtime.Object, ok bool) {
	if before, ok = o.served(current); !ok {
		return nil, nil, false
	}
	if after, ok = o.served(next); !ok {
		return nil, nil, false
	}
	before, beforeFields := shallowCopy(before)
	after, afterFields := shallowCopy(after)
	for _, s := range sectionsOf(afterFields) {
		was, is := beforeFields.Field(s.index), afterFields.Field(s.index)
		if reflect.DeepEqual(was.Addr().Interface(), is.Addr().Interface()) {
			was.SetZero()
			is.SetZero()
		}
	}
	return before, after, true
}

// served refuses an object that has owners in another version: a conversion may move a field from
// one section to another, and so needs them all.
func (o Owners) served(object runtime.Object) (runtime.Object, bool) {
	metadata, ok := object.(metav1.Object)
	if _, loose := object.(runtime.Unstructured); loose || !ok {
		return nil, false
	}
	version := o.Version.String()
	for _, owner := range metadata.GetManagedFields() {
		if owner.APIVersion != version {
			return nil, false
		}
	}
	converted, err := o.Convertor.ConvertToVersion(object, o.Version)
	return converted, err == nil
}
