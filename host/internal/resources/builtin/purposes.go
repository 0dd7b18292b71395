package builtin

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// purposes holds, by plural, the writes that a full store takes beside the steps of a deletion. Not every
// write of the host is among them, since admission makes some for whichever client asks.
var purposes = map[string]registry.PurposeFunc{
	"leases": leasePurpose,
	// An eviction charges a budget and notes its reason on the Pod, and only then deletes.
	"poddisruptionbudgets": byHost(store.Upkeep),
	"pods":                 through("eviction"),
	// A Job's Pods keep their finalizer until its status has counted them.
	"jobs": through("status"),

	"namespaces":          namespacePurpose,
	"clusterroles":        byHost(store.Bootstrap),
	"clusterrolebindings": byHost(store.Bootstrap),
	"roles":               byHost(store.Bootstrap),
	"rolebindings":        byHost(store.Bootstrap),
	"priorityclasses":     byHost(store.Bootstrap),
	"services":            byHost(store.Bootstrap),
	"servicecidrs":        byHost(store.Bootstrap),
	"endpoints":           byHost(store.Bootstrap),
	"endpointslices":      byHost(store.Bootstrap),
}

var (
	// collectorLeases elect those who collect garbage and empty namespaces.
	collectorLeases  = []string{"bulkhead-controllers", "kube-controller-manager"}
	systemNamespaces = []string{
		metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, core.NamespaceNodeLease,
	}
)

func byHost(purpose store.Purpose) registry.PurposeFunc {
	host := identity.Host().GetName()
	return func(ctx context.Context, _, _ runtime.Object) store.Purpose {
		if who, internal := identity.From(ctx); internal && who.GetName() == host {
			return purpose
		}
		return store.Ordinary
	}
}

func through(subresource string) registry.PurposeFunc {
	return func(ctx context.Context, _, _ runtime.Object) store.Purpose {
		if info, ok := request.RequestInfoFrom(ctx); ok && info.Subresource == subresource {
			return store.Upkeep
		}
		return store.Ordinary
	}
}

func namespacePurpose(ctx context.Context, next, previous runtime.Object) store.Purpose {
	if !slices.Contains(systemNamespaces, next.(*core.Namespace).Name) {
		return store.Ordinary
	}
	return byHost(store.Bootstrap)(ctx, next, previous)
}

// leasePurpose covers the renewal of any Lease: an operator removes its finalizers only while it leads,
// and a controller manager that runs on would take nodes that can't renew theirs for dead.
func leasePurpose(_ context.Context, next, previous runtime.Object) store.Purpose {
	lease := next.(metav1.Object)
	var needed bool
	if old, renewed := previous.(metav1.Object); renewed {
		needed = maps.Equal(lease.GetLabels(), old.GetLabels()) &&
			maps.Equal(lease.GetAnnotations(), old.GetAnnotations())
	} else {
		needed = lease.GetNamespace() == metav1.NamespaceSystem && slices.Contains(collectorLeases, lease.GetName())
	}
	if needed {
		return store.Upkeep
	}
	return store.Ordinary
}
