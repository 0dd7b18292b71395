package builtin

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

// terminateFirst makes namespaces go one at a time, each through its Terminating phase.
func terminateFirst(namespaces *catalog.Resource) []*catalog.Resource {
	namespaces.Delete = registry.TwoStep{
		Objects: namespaces.Stored, Mark: terminateNamespace, PreconditionFailed: "Precondition failed",
	}
	namespaces.DeleteCollection = nil
	// kube-apiserver documents a Status here, though it sends the Namespace.
	namespaces.DocumentsDeleted = false
	return nil
}

// namespaceFinalized reports whether everything that lives in the namespace has let go of it.
func namespaceFinalized(object runtime.Object) bool {
	return len(object.(*core.Namespace).Spec.Finalizers) == 0
}

// terminateNamespace also applies the propagation policy that the request chose, if any. Unlike
// for other kinds, orphanDependents=false chooses the foreground.
func terminateNamespace(object runtime.Object, options *metav1.DeleteOptions) {
	namespace := object.(*core.Namespace)
	namespace.Status.Phase = core.NamespaceTerminating
	orphan := options.OrphanDependents //nolint:staticcheck // Clients still send it.
	switch {
	case orphan != nil && *orphan:
		registry.SetPropagationFinalizer(namespace, metav1.DeletePropagationOrphan)
	case orphan != nil:
		registry.SetPropagationFinalizer(namespace, metav1.DeletePropagationForeground)
	case options.PropagationPolicy != nil:
		registry.SetPropagationFinalizer(namespace, *options.PropagationPolicy)
	}
}
