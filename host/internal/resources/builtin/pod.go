package builtin

import (
	policyv1 "k8s.io/api/policy/v1"
	policyv1beta1 "k8s.io/api/policy/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	podrules "k8s.io/kubernetes/pkg/registry/core/pod"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/pod"
)

// bindAndEvict adds pods/binding, its older top-level form, and pods/eviction.
func (b *builder) bindAndEvict(pods *catalog.Resource) []*catalog.Resource {
	binder := pod.NewBinder(pods.Stored.Collection())
	binding := b.subresource(pods, "binding", pods.GroupVersion.WithKind("Binding"))
	binding.Create, binding.KeepsUID = binder.CreateFor, true
	bindings := b.serveComputed(pods.GroupVersion, computed{
		plural: "bindings", kind: "Binding", namespaced: true, create: binder,
	})

	eviction := b.subresource(pods, "eviction", policyv1.SchemeGroupVersion.WithKind("Eviction"))
	eviction.Create = pod.NewEvictor(pods.Stored.Subresource(podrules.StatusStrategy), b.Client.PolicyV1()).CreateFor
	eviction.AlsoAccepts = []schema.GroupVersion{policyv1beta1.SchemeGroupVersion}
	return []*catalog.Resource{binding, bindings, eviction}
}
