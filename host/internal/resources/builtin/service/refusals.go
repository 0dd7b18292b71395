package service

import (
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// explain turns a failed allocation of needs into kube-apiserver's answer.
func (n *network) explain(err error, service *core.Service, needs []need) error {
	refusal, ok := errors.AsType[*allocator.Refusal](err)
	if !ok {
		return unavailable(err)
	}
	refused, taken := needs[refusal.Index], errors.Is(err, allocator.ErrTaken)
	if refused.Text == "" {
		what := map[purpose]string{
			forClusterIP: fmt.Sprintf("serviceIP for Service %q", service.Name), forNodePort: "nodePort",
			forHealthCheck: "HealthCheck NodePort 0",
		}[refused.purpose]
		return apierrors.NewInternalError(fmt.Errorf("failed to allocate a %s: range is full", what))
	}
	if refused.purpose == forClusterIP {
		if taken {
			return badAddress(service, refused.Text, "provided IP is already allocated")
		}
		return badAddress(service, refused.Text, "the provided network does not match the current range")
	}

	reason := "provided port is not in the valid range. The range of valid ports is " + n.ports.String()
	if taken {
		reason = "provided port is already allocated"
	}
	if refused.purpose == forHealthCheck {
		return apierrors.NewInternalError(fmt.Errorf("failed to allocate requested HealthCheck NodePort %s: %s",
			refused.Text, reason))
	}
	number, _ := strconv.Atoi(refused.Text) // It was made from a number.
	return invalid(service, field.Invalid(field.NewPath("spec", "ports").Index(refused.places[0]).Child("nodePort"),
		number, reason))
}

// checkRepeatedPorts comes before an update's validation, and gives a bare 500, as in kube-apiserver.
func checkRepeatedPorts(ports []core.ServicePort) error {
	type use struct {
		number   int32
		protocol core.Protocol
	}
	seen := map[use]bool{}
	for _, port := range ports {
		this := use{port.NodePort, port.Protocol}
		if port.NodePort != 0 && seen[this] {
			return fmt.Errorf("duplicate nodePort: {%s %d}", port.Protocol, port.NodePort)
		}
		seen[this] = true
	}
	return nil
}

// badAddress shows a blank for each address that was still to be picked.
func badAddress(service *core.Service, ip, reason string) error {
	shown := make([]string, len(service.Spec.IPFamilies))
	copy(shown, service.Spec.ClusterIPs)
	return invalid(service, field.Invalid(field.NewPath("spec", "clusterIPs"), shown,
		fmt.Sprintf("failed to allocate IP %s: %s", ip, reason)))
}

func invalid(service *core.Service, problem *field.Error) error {
	return apierrors.NewInvalid(core.Kind("Service"), service.Name, field.ErrorList{problem})
}
