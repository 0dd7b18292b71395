package service

import (
	"strconv"
	"testing"

	"k8s.io/kubernetes/pkg/apis/core"
)

// All this comes before validation, so only the size of a request bounds the number of ports.
func TestAsManyPortsAsFitInARequest(t *testing.T) {
	const count, shift = 100_000, 1000
	from := func(first int32) *core.Service {
		service := &core.Service{Spec: core.ServiceSpec{Type: core.ServiceTypeNodePort}}
		for i := range int32(count) {
			service.Spec.Ports = append(service.Spec.Ports, core.ServicePort{Name: strconv.Itoa(int(i)), Port: i, NodePort: first + i})
		}
		return service
	}
	old, next := from(1), from(1+shift)
	next.Spec.Ports[0].NodePort = 0
	keepAllocated(next, old)
	if got := next.Spec.Ports[0].NodePort; got != 1 {
		t.Errorf("the blank port kept %d, want 1", got)
	}
	if needs := needsOf(old, nil); len(needs) != count || needs[count-1].Value != portValue(count) {
		t.Errorf("a create needs %d values, want the %d named", len(needs), count)
	}
	if needs := needsOf(next, old); len(needs) != shift || needs[0].Value != portValue(count+1) {
		t.Errorf("an update needs %d values, want the %d new ones", len(needs), shift)
	}
	if dropped := droppedBy(next, old); len(dropped) != shift || dropped[0] != portValue(2) {
		t.Errorf("an update drops %d values, want %d from port 2 on", len(dropped), shift)
	}
	if err := checkRepeatedPorts(append(old.Spec.Ports, old.Spec.Ports[6])); err == nil || err.Error() != "duplicate nodePort: { 7}" {
		t.Errorf("got %v, want port 7 refused", err)
	}
}
