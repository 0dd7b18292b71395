package builtin

import (
	"cmp"

	"k8s.io/kubernetes/pkg/registry/core/configmap"
	"k8s.io/kubernetes/pkg/registry/core/endpoint"
	"k8s.io/kubernetes/pkg/registry/core/event"
	"k8s.io/kubernetes/pkg/registry/core/limitrange"
	"k8s.io/kubernetes/pkg/registry/core/namespace"
	"k8s.io/kubernetes/pkg/registry/core/node"
	"k8s.io/kubernetes/pkg/registry/core/persistentvolume"
	"k8s.io/kubernetes/pkg/registry/core/persistentvolumeclaim"
	"k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/pkg/registry/core/podtemplate"
	"k8s.io/kubernetes/pkg/registry/core/replicationcontroller"
	"k8s.io/kubernetes/pkg/registry/core/resourcequota"
	"k8s.io/kubernetes/pkg/registry/core/secret"
	"k8s.io/kubernetes/pkg/registry/core/service"
	"k8s.io/kubernetes/pkg/registry/core/serviceaccount"

	servicekind "github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/service"
)

func (b *builder) core() []row {
	addresses := cmp.Or(b.Addresses, servicekind.NewAddresses(servicekind.Options{}))
	return []row{
		{plural: "configmaps", kind: "ConfigMap", short: "cm", strategy: configmap.Strategy, attrs: configmap.GetAttrs},
		{
			plural: "endpoints", kind: "Endpoints", short: "ep", strategy: endpoint.Strategy,
			prefix: "services/endpoints",
		},
		b.events(),
		{plural: "limitranges", kind: "LimitRange", short: "limits", strategy: limitrange.Strategy, plainTable: true},
		{
			plural: "namespaces", kind: "Namespace", short: "ns",
			strategy: namespace.Strategy, status: namespace.StatusStrategy, defaultsLabels: true, inOwnNamespace: true,
			views: []view{{name: "finalize", strategy: namespace.FinalizeStrategy, writeOnly: true}},
			attrs: namespace.GetAttrs, returnsDeleted: true, removable: namespaceFinalized, special: terminateFirst,
		},
		{
			plural: "nodes", kind: "Node", short: "no", strategy: node.Strategy, status: node.StatusStrategy,
			attrs: node.GetAttrs, prefix: "minions", special: b.nodeProxy,
		},
		{
			plural: "persistentvolumeclaims", kind: "PersistentVolumeClaim", short: "pvc",
			strategy: persistentvolumeclaim.Strategy, status: persistentvolumeclaim.StatusStrategy,
			attrs: persistentvolumeclaim.GetAttrs, returnsDeleted: true, onRead: mirrorDataSources,
		},
		{
			plural: "persistentvolumes", kind: "PersistentVolume", short: "pv",
			strategy: persistentvolume.Strategy, status: persistentvolume.StatusStrategy,
			attrs: persistentvolume.GetAttrs, returnsDeleted: true,
		},
		{
			plural: "pods", kind: "Pod", short: "po", category: "all", strategy: pod.Strategy,
			status: pod.StatusStrategy, indexed: podIndexes,
			views: []view{
				{name: "ephemeralcontainers", strategy: pod.EphemeralContainersStrategy, resetsNothing: true},
				{name: "resize", strategy: pod.ResizeStrategy, resetsNothing: true},
			},
			attrs: pod.GetAttrs, returnsDeleted: true, special: b.podSubresources,
		},
		{plural: "podtemplates", kind: "PodTemplate", strategy: podtemplate.Strategy, returnsDeleted: true},
		{
			plural: "replicationcontrollers", kind: "ReplicationController", short: "rc", category: "all",
			prefix: "controllers", defaultsLabels: true, strategy: replicationcontroller.Strategy,
			status: replicationcontroller.StatusStrategy, attrs: replicationcontroller.GetAttrs,
			special: b.scalable("v1"),
		},
		{
			plural: "resourcequotas", kind: "ResourceQuota", short: "quota",
			strategy: resourcequota.Strategy, status: resourcequota.StatusStrategy, returnsDeleted: true,
		},
		{plural: "secrets", kind: "Secret", strategy: secret.Strategy, attrs: secret.GetAttrs},
		{
			plural: "serviceaccounts", kind: "ServiceAccount", short: "sa", strategy: serviceaccount.Strategy,
			returnsDeleted: true, special: b.issueTokens,
		},
		{
			plural: "services", kind: "Service", short: "svc", category: "all", prefix: "services/specs",
			strategy: service.Strategy, status: service.StatusStrategy, special: b.serviceProxy(addresses),
			attrs: service.GetAttrs, returnsDeleted: true, onRead: addresses.OnRead, claim: addresses.Claim,
		},
	}
}

// events is served by two groups, over the same objects.
func (b *builder) events() row {
	return row{
		plural: "events", kind: "Event", short: "ev", strategy: event.Strategy, attrs: event.GetAttrs, storedAs: "v1",
		ttl: b.EventTTL,
	}
}
