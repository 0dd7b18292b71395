package registry

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/registry/rest"
)

// propagationFinalizers tell the garbage collector what to do with an object's dependents.
// Background deletion needs none.
var propagationFinalizers = map[metav1.DeletionPropagation]string{
	metav1.DeletePropagationOrphan:     metav1.FinalizerOrphanDependents,
	metav1.DeletePropagationForeground: metav1.FinalizerDeleteDependents,
}

// propagation is decided by the request, else by a finalizer already there, else by the kind.
func (d *deletion) propagation(ctx context.Context, metadata metav1.Object) metav1.DeletionPropagation {
	var kindDefault rest.GarbageCollectionPolicy
	if strategy, ok := d.Rules.Delete.(rest.GarbageCollectionDeleteStrategy); ok {
		kindDefault = strategy.DefaultGarbageCollectionPolicy(ctx)
	}
	orphan := d.options.OrphanDependents //nolint:staticcheck // Deprecated, but clients still send it.
	switch {
	case kindDefault == rest.Unsupported, orphan != nil && !*orphan:
		return metav1.DeletePropagationBackground
	case orphan != nil:
		return metav1.DeletePropagationOrphan
	case d.options.PropagationPolicy != nil:
		return *d.options.PropagationPolicy
	}
	for _, finalizer := range metadata.GetFinalizers() {
		for policy, name := range propagationFinalizers {
			if finalizer == name {
				return policy
			}
		}
	}
	if kindDefault == rest.OrphanDependents {
		return metav1.DeletePropagationOrphan
	}
	return metav1.DeletePropagationBackground
}

// SetPropagationFinalizer leaves an object with policy's finalizer and no other policy's.
func SetPropagationFinalizer(metadata metav1.Object, policy metav1.DeletionPropagation) {
	wanted := propagationFinalizers[policy]
	finalizers := slices.DeleteFunc(slices.Clone(metadata.GetFinalizers()), func(finalizer string) bool {
		propagates := finalizer == metav1.FinalizerOrphanDependents || finalizer == metav1.FinalizerDeleteDependents
		return propagates && finalizer != wanted
	})
	if wanted != "" && !slices.Contains(finalizers, wanted) {
		finalizers = append(finalizers, wanted)
	}
	metadata.SetFinalizers(finalizers)
}
