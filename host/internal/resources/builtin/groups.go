package builtin

import "k8s.io/kubernetes/pkg/registry/admissionregistration/resolver"

// groups returns the whole table in discovery order: by priority, then by name.
func (b *builder) groups() ([]group, error) {
	paramKinds, err := resolver.NewDiscoveryResourceResolver(b.Client.Discovery())
	if err != nil {
		return nil, err
	}
	admission := b.admissionRegistration(paramKinds)
	v1 := []version{{"v1", 15}}
	return []group{
		{name: "", priority: 18000, versions: []version{{"v1", 1}}, stored: b.core(), computed: b.componentStatuses()},
		{name: "apiregistration.k8s.io", priority: 18000, versions: v1, stored: apiServices()},
		{name: "apps", priority: 17800, versions: v1, stored: b.apps()},
		{name: "events.k8s.io", priority: 17750, versions: v1, stored: []row{b.events()}},
		{name: "authentication.k8s.io", priority: 17700, versions: v1, computed: b.authentication()},
		{name: "authorization.k8s.io", priority: 17600, versions: v1, computed: b.authorization()},
		{name: "autoscaling", priority: 17500, versions: []version{{"v2", 30}, {"v1", 15}}, stored: autoscaling()},
		{name: "batch", priority: 17400, versions: v1, stored: batch()},
		{name: "certificates.k8s.io", priority: 17300, versions: v1, stored: b.certificates()},
		{name: "networking.k8s.io", priority: 17200, versions: v1, stored: networking()},
		{name: "policy", priority: 17100, versions: v1, stored: policy()},
		{name: "rbac.authorization.k8s.io", priority: 17000, versions: v1, stored: b.rbac()},
		{name: "storage.k8s.io", priority: 16800, versions: v1, stored: volumes()},
		{name: "admissionregistration.k8s.io", priority: 16700, versions: v1, stored: admission},
		{name: "apiextensions.k8s.io", priority: 16700, versions: v1, stored: b.definitions()},
		{name: "scheduling.k8s.io", priority: 16600, versions: v1, stored: scheduling()},
		{name: "coordination.k8s.io", priority: 16500, versions: v1, stored: coordination()},
		{name: "node.k8s.io", priority: 16300, versions: v1, stored: runtimeClasses()},
		{name: "discovery.k8s.io", priority: 16200, versions: v1, stored: endpointSlices()},
		{name: "resource.k8s.io", priority: 16200, versions: []version{{"v1", 21}}, stored: b.devices()},
		{name: "flowcontrol.apiserver.k8s.io", priority: 16100, versions: []version{{"v1", 21}}, stored: flowControl()},
		{name: "storagemigration.k8s.io", priority: 15800, versions: v1, stored: storageMigration()},
	}, nil
}
