package builtin

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	policyv1 "k8s.io/api/policy/v1"
	policyv1beta1 "k8s.io/api/policy/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	podrules "k8s.io/kubernetes/pkg/registry/core/pod"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/namespace"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/pod"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/scale"
)

// scalable adds the scale subresource.
func (b *builder) scalable(workload scale.Workload) func(*catalog.Resource) []*catalog.Resource {
	return func(parent *catalog.Resource) []*catalog.Resource {
		scaler := scale.New(parent.Stored, parent.GroupVersionResource(), workload)
		resource := b.subresource(parent, "scale", autoscalingv1.SchemeGroupVersion.WithKind("Scale"))
		resource.Get, resource.Update, resource.Table = scaler, scaler, parent.Table
		return []*catalog.Resource{resource}
	}
}

// bindAndEvict adds pods/binding, its older top-level form, and pods/eviction.
func (b *builder) bindAndEvict(pods *catalog.Resource) []*catalog.Resource {
	binder := pod.NewBinder(pods.Stored.Collection())
	binding := b.subresource(pods, "binding", pods.GroupVersion.WithKind("Binding"))
	binding.Create, binding.KeepsUID = binder.CreateFor, true
	bindings := b.serveComputed(pods.GroupVersion, computed{plural: "bindings", kind: "Binding", namespaced: true, create: binder})

	eviction := b.subresource(pods, "eviction", policyv1.SchemeGroupVersion.WithKind("Eviction"))
	eviction.Create = pod.NewEvictor(pods.Stored.Subresource(podrules.StatusStrategy), b.Client.PolicyV1()).CreateFor
	eviction.AlsoAccepts = []schema.GroupVersion{policyv1beta1.SchemeGroupVersion}
	return []*catalog.Resource{binding, bindings, eviction}
}

// terminateFirst makes namespaces go one at a time, each through its Terminating phase.
func terminateFirst(namespaces *catalog.Resource) []*catalog.Resource {
	namespaces.Delete, namespaces.DeleteCollection = namespace.NewDeleter(namespaces.Stored), nil
	return nil
}
