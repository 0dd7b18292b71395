package service

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	serviceutil "k8s.io/kubernetes/pkg/api/service"
	"k8s.io/kubernetes/pkg/apis/core"
)

// listClusterIP gives clusterIPs to a Service that names only clusterIP.
func listClusterIP(spec *core.ServiceSpec) {
	if spec.ClusterIP != "" && len(spec.ClusterIPs) == 0 {
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
}

// followClusterIP keeps clusterIPs in step for clients that know only clusterIP, and so either drop
// the list or send it back untouched.
func followClusterIP(spec, old *core.ServiceSpec) {
	switch {
	case spec.ClusterIP == old.ClusterIP:
		if len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = slices.Clone(old.ClusterIPs)
		}
	case slices.Equal(spec.ClusterIPs, old.ClusterIPs):
		spec.ClusterIPs = nil
		listClusterIP(spec)
	}
}

// keepAllocated lets an update leave blank what the server once filled in, so that the manifest
// that created a Service can also replace it.
func keepAllocated(service, old *core.Service) {
	spec := &service.Spec
	if spec.Type != core.ServiceTypeExternalName && old.Spec.Type != core.ServiceTypeExternalName {
		if spec.ClusterIP == "" {
			spec.ClusterIP = old.Spec.ClusterIP
		}
		if len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = slices.Clone(old.Spec.ClusterIPs)
		}
	}
	if assignsNodePorts(spec) && assignsNodePorts(&old.Spec) {
		keepNodePorts(spec, &old.Spec)
	}
	if spec.HealthCheckNodePort == 0 && serviceutil.NeedsHealthCheck(service) && serviceutil.NeedsHealthCheck(old) {
		spec.HealthCheckNodePort = old.Spec.HealthCheckNodePort
	}
}

// keepNodePorts matches ports by name. A number that the update gives to some port is not kept for another.
func keepNodePorts(spec, old *core.ServiceSpec) {
	kept, named := map[string]int32{}, nodePortsOf(spec)
	for _, port := range old.Ports {
		if !named.Has(port.NodePort) {
			kept[port.Name] = port.NodePort
		}
	}
	for i, port := range spec.Ports {
		if port.NodePort == 0 {
			spec.Ports[i].NodePort = kept[port.Name]
		}
	}
}

// assignsNodePorts reports whether ports that name no node port get one.
func assignsNodePorts(spec *core.ServiceSpec) bool {
	if spec.Type == core.ServiceTypeLoadBalancer {
		return spec.AllocateLoadBalancerNodePorts == nil || *spec.AllocateLoadBalancerNodePorts
	}
	return spec.Type == core.ServiceTypeNodePort
}

func nodePortsOf(spec *core.ServiceSpec) sets.Set[int32] {
	numbers := sets.New[int32]()
	for _, port := range spec.Ports {
		numbers.Insert(port.NodePort)
	}
	return numbers
}
