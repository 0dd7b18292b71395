package service

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"
	serviceutil "k8s.io/kubernetes/pkg/api/service"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// purpose is what a value is for, as an error names it.
type purpose string

const (
	forClusterIP   purpose = "a cluster IP"
	forNodePort    purpose = "a node port"
	forHealthCheck purpose = "a health check node port"
)

// need is one value that a Service must be given.
type need struct {
	allocator.Value
	purpose purpose
	// places are the indexes in clusterIPs, or in ports, that get the value.
	places []int
}

func addressValue(ip string) allocator.Value {
	return allocator.Value{Range: string(familyOf(ip)), Text: ip}
}

// portValue makes 0 ask for any.
func portValue(number int32) allocator.Value {
	if number == 0 {
		return allocator.Value{Range: allocator.NodePort}
	}
	return allocator.Value{Range: allocator.NodePort, Text: strconv.Itoa(int(number))}
}

func hasClusterIPs(spec *core.ServiceSpec) bool {
	return spec.Type != core.ServiceTypeExternalName && !headless(spec)
}

// hasNodePorts goes by type: validation lets an ExternalName Service name node ports, but it is given none.
func hasNodePorts(spec *core.ServiceSpec) bool {
	return spec.Type == core.ServiceTypeNodePort || spec.Type == core.ServiceTypeLoadBalancer
}

// held lists the values of a Service, which may be nil, once each.
func held(service *core.Service) []allocator.Value {
	if service == nil {
		return nil
	}
	spec := &service.Spec
	var values []allocator.Value
	seen := map[allocator.Value]bool{}
	add := func(value allocator.Value) {
		if value.Text != "" && !seen[value] {
			values, seen[value] = append(values, value), true
		}
	}
	if hasClusterIPs(spec) {
		for _, ip := range append([]string{spec.ClusterIP}, spec.ClusterIPs...) {
			add(addressValue(ip))
		}
	}
	if hasNodePorts(spec) {
		for _, port := range spec.Ports {
			add(portValue(port.NodePort))
		}
	}
	if serviceutil.NeedsHealthCheck(service) {
		add(portValue(spec.HealthCheckNodePort))
	}
	return values
}

// droppedBy lists the values of old that service does not hold. Either may be nil.
func droppedBy(service, old *core.Service) []allocator.Value {
	kept := sets.New(held(service)...)
	return slices.DeleteFunc(held(old), kept.Has)
}

// needsOf lists what a settled Service lacks. old is nil for a create. Cluster IPs and the health
// check port can't change, and validation says so: only further ones count.
func needsOf(service, old *core.Service) []need {
	spec := &service.Spec
	needs := addressNeeds(spec, old)
	switch {
	case !hasNodePorts(spec):
	case old == nil:
		needs = append(needs, firstPortNeeds(spec)...)
	default:
		needs = append(needs, changedPortNeeds(spec, &old.Spec)...)
	}
	if serviceutil.NeedsHealthCheck(service) && (old == nil || !serviceutil.NeedsHealthCheck(old)) {
		needs = append(needs, need{Value: portValue(spec.HealthCheckNodePort), purpose: forHealthCheck})
	}
	return needs
}

func addressNeeds(spec *core.ServiceSpec, old *core.Service) []need {
	if !hasClusterIPs(spec) || old != nil && headless(&old.Spec) {
		return nil
	}
	kept := 0
	if old != nil && hasClusterIPs(&old.Spec) {
		kept = len(old.Spec.ClusterIPs)
	}
	var needs []need
	for i := kept; i < len(spec.IPFamilies); i++ {
		value := allocator.Value{Range: string(spec.IPFamilies[i])}
		if i < len(spec.ClusterIPs) {
			value.Text = spec.ClusterIPs[i]
		}
		needs = append(needs, need{Value: value, purpose: forClusterIP, places: []int{i}})
	}
	return needs
}

// firstPortNeeds lets the protocols of one port share a node port: the first that any of them names.
func firstPortNeeds(spec *core.ServiceSpec) []need {
	var needs []need
	byPort, firstNamed := map[int32]int{}, map[int32]int32{}
	for _, port := range spec.Ports {
		if firstNamed[port.Port] == 0 {
			firstNamed[port.Port] = port.NodePort
		}
	}
	for i, port := range spec.Ports {
		if port.NodePort == 0 && !assignsNodePorts(spec) {
			continue
		}
		value := portValue(port.NodePort)
		shared, seen := byPort[port.Port]
		switch {
		case !seen:
			byPort[port.Port] = len(needs)
			value = portValue(firstNamed[port.Port])
		case port.NodePort == 0 || value == needs[shared].Value:
			needs[shared].places = append(needs[shared].places, i)
			continue
		}
		needs = append(needs, need{Value: value, purpose: forNodePort, places: []int{i}})
	}
	return needs
}

// changedPortNeeds gives each blank port a node port of its own, as kube-apiserver does in an update.
func changedPortNeeds(spec, old *core.ServiceSpec) []need {
	var needs []need
	provided := sets.New[int32]()
	if hasNodePorts(old) {
		provided = nodePortsOf(old)
	}
	for i, port := range spec.Ports {
		value := portValue(port.NodePort)
		wanted := assignsNodePorts(spec)
		if port.NodePort != 0 {
			wanted = !provided.Has(port.NodePort)
			provided.Insert(port.NodePort)
		}
		if wanted {
			needs = append(needs, need{Value: value, purpose: forNodePort, places: []int{i}})
		}
	}
	return needs
}

// fill writes what was granted into the Service. Validation refuses a value that makes no sense.
func (n need) fill(spec *core.ServiceSpec, text string) {
	number, _ := strconv.ParseInt(text, 10, 32)
	switch n.purpose {
	case forClusterIP:
		if n.places[0] == len(spec.ClusterIPs) {
			spec.ClusterIPs = append(spec.ClusterIPs, text)
		}
		if spec.ClusterIPs[n.places[0]] = text; n.places[0] == 0 {
			spec.ClusterIP = text
		}
	case forNodePort:
		for _, i := range n.places {
			spec.Ports[i].NodePort = int32(number)
		}
	case forHealthCheck:
		spec.HealthCheckNodePort = int32(number)
	}
}
