package changedfields

import (
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Patched returns a copy of object with only the sections that a strategic merge patch can reach,
// and without managedFields unless it can reach those. complete gives the patched result the rest.
func Patched(object runtime.Object, patch map[string]any) (reachable runtime.Object, complete func(runtime.Object)) {
	metadata, ok := object.(metav1.Object)
	if !ok || hasDirective(patch) {
		return object, func(runtime.Object) {}
	}
	reachable, fields := shallowCopy(object)
	var spared []int
	for _, s := range sectionsOf(fields) {
		if _, named := patch[s.name]; !named {
			fields.Field(s.index).SetZero()
			spared = append(spared, s.index)
		}
	}
	sparesOwners := len(metadata.GetManagedFields()) > 0 && !reachesOwners(patch)
	if sparesOwners {
		reachable.(metav1.Object).SetManagedFields(nil)
	}
	return reachable, func(result runtime.Object) {
		source := object.DeepCopyObject() // The result goes on to be changed in place.
		for _, index := range spared {
			reflect.ValueOf(result).Elem().Field(index).Set(reflect.ValueOf(source).Elem().Field(index))
		}
		if sparesOwners {
			result.(metav1.Object).SetManagedFields(source.(metav1.Object).GetManagedFields())
		}
	}
}

func reachesOwners(patch map[string]any) bool {
	value, named := patch["metadata"]
	metadata, isMap := value.(map[string]any)
	_, namesOwners := metadata["managedFields"]
	return named && (!isMap || namesOwners || hasDirective(metadata))
}

// hasDirective spots $patch, $retainKeys and their like, which act on fields that they don't name.
func hasDirective(patch map[string]any) bool {
	for key := range patch {
		if strings.HasPrefix(key, "$") {
			return true
		}
	}
	return false
}
