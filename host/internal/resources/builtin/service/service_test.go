package service

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/apis/core"
	convert "k8s.io/kubernetes/pkg/apis/core/v1"
)

// parse reads the inside of a spec, written with single quotes, as a request's body would be.
func parse(t *testing.T, spec string) *core.Service {
	t.Helper()
	var versioned corev1.Service
	if err := json.Unmarshal([]byte("{"+strings.ReplaceAll(spec, "'", `"`)+"}"), &versioned.Spec); err != nil {
		t.Fatal(err)
	}
	convert.SetObjectDefaults_Service(&versioned)
	var service core.Service
	if err := convert.Convert_v1_Service_To_core_Service(&versioned, &service, nil); err != nil {
		t.Fatal(err)
	}
	return &service
}

func summary(spec core.ServiceSpec) string {
	text := fmt.Sprint(spec.ClusterIPs, spec.IPFamilies)
	if spec.IPFamilyPolicy != nil {
		text += " " + string(*spec.IPFamilyPolicy)
	}
	for _, port := range spec.Ports {
		text += fmt.Sprintf(" %s:%d", port.Name, port.NodePort)
	}
	if spec.HealthCheckNodePort != 0 {
		text += fmt.Sprintf(" health:%d", spec.HealthCheckNodePort)
	}
	return text
}

func TestClaim(t *testing.T) {
	const (
		selects  = `'clusterIP':'None','selector':{'a':'b'}`
		external = `'type':'ExternalName'`
		single   = `'clusterIP':'10.0.0.1'`
		dual     = `'clusterIP':'10.0.0.1','clusterIPs':['10.0.0.1','fd00::1'],'ipFamilies':['IPv4','IPv6'],'ipFamilyPolicy':'RequireDualStack'`
		prefers  = single + `,'clusterIPs':['10.0.0.1'],'ipFamilies':['IPv4'],'ipFamilyPolicy':'PreferDualStack'`
		nodePort = single + `,'type':'NodePort','ports':[{'name':'a','nodePort':30001},{'name':'b','nodePort':30002}]`
		local    = `'type':'LoadBalancer','externalTrafficPolicy':'Local'`
	)
	both := []core.IPFamily{core.IPv6Protocol, core.IPv4Protocol}
	for _, c := range []struct {
		name      string
		families  []core.IPFamily
		old, next string
		// Exactly one of these is set.
		want, invalid, needs string
	}{
		{name: "external name", next: external, want: "[] []"},
		{name: "headless", next: selects, want: "[None] [IPv4] SingleStack"},
		{name: "headless takes the primary family", families: both, next: selects, want: "[None] [IPv6] SingleStack"},
		{name: "no selector gets both families anywhere", next: `'clusterIP':'None'`, want: "[None] [IPv4 IPv6] RequireDualStack"},
		{name: "no selector may name any family", next: `'clusterIP':'None','ipFamilies':['IPv6'],'ipFamilyPolicy':'SingleStack'`, want: "[None] [IPv6] SingleStack"},
		{name: "prefer on one family", next: selects + `,'ipFamilyPolicy':'PreferDualStack'`, want: "[None] [IPv4] PreferDualStack"},
		{name: "prefer on two", families: both, next: selects + `,'ipFamilyPolicy':'PreferDualStack'`, want: "[None] [IPv6 IPv4] PreferDualStack"},
		{name: "require on one family", next: selects + `,'ipFamilyPolicy':'RequireDualStack'`, invalid: "not configured for dual-stack"},
		{name: "absent family", next: selects + `,'ipFamilies':['IPv6']`, invalid: "spec.ipFamilies[0]"},
		{name: "address of an absent family", next: `'clusterIP':'fd00::1'`, invalid: "IPv6 is not configured"},
		{name: "malformed address", next: `'clusterIP':'x'`, invalid: "spec.clusterIPs[0]"},
		{name: "two families under SingleStack", families: both, next: `'ipFamilies':['IPv4','IPv6']`, invalid: "multiple IP families"},
		{name: "any address", next: `'type':'ClusterIP'`, needs: "a cluster IP"},
		{name: "a chosen address", next: single, needs: "a cluster IP"},

		{name: "blank address is kept", old: single, next: `'type':'ClusterIP'`, want: "[10.0.0.1] [IPv4] SingleStack"},
		{name: "blank stays headless", old: selects, next: `'selector':{'a':'c'}`, want: "[None] [IPv4] SingleStack"},
		{name: "external name to headless", old: external, next: selects, want: "[None] [IPv4] SingleStack"},
		{name: "external name to an address", old: external, next: `'type':'ClusterIP'`, needs: "a cluster IP"},
		{name: "clearing clusterIP clears the list", old: single, next: external + `,'clusterIPs':['10.0.0.1']`, want: "[] []"},
		{name: "old client keeps both addresses", families: both, old: dual, next: single, want: "[10.0.0.1 fd00::1] [IPv4 IPv6] RequireDualStack"},
		{name: "SingleStack drops the second", families: both, old: dual, next: `'ipFamilyPolicy':'SingleStack'`, want: "[10.0.0.1] [IPv4] SingleStack"},
		{name: "only SingleStack does", families: both, old: dual, next: single + `,'clusterIPs':['10.0.0.1']`, invalid: "release the secondary cluster IP"},
		{name: "a second family", families: both, old: single, next: `'ipFamilyPolicy':'RequireDualStack'`, needs: "a cluster IP"},
		{name: "prefer is not upgraded unasked", families: both, old: prefers, next: prefers, want: "[10.0.0.1] [IPv4] PreferDualStack"},

		{name: "node ports are kept by name", old: nodePort, next: `'type':'NodePort','ports':[{'name':'b'},{'name':'a'}]`, want: "[10.0.0.1] [IPv4] SingleStack b:30002 a:30001"},
		{name: "a moved node port is not kept", old: nodePort, next: `'type':'NodePort','ports':[{'name':'a'},{'name':'b','nodePort':30001}]`, needs: "a node port"},
		{name: "another node port", old: nodePort, next: `'type':'NodePort','ports':[{'name':'a','nodePort':30003}]`, needs: "a node port"},
		{name: "balancer without node ports", old: single, next: `'type':'LoadBalancer','allocateLoadBalancerNodePorts':false,'ports':[{'name':'a'}]`, want: "[10.0.0.1] [IPv4] SingleStack a:0"},
		{name: "health check port is kept", old: single + "," + local + `,'healthCheckNodePort':30009`, next: local, want: "[10.0.0.1] [IPv4] SingleStack health:30009"},
		{name: "a health check port", old: single, next: local, needs: "a health check node port"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var old runtime.Object
			if c.old != "" {
				old = parse(t, c.old)
			}
			next := parse(t, c.next)
			addresses := NewAddresses(Options{})
			if c.families != nil {
				addresses.known.Store(&network{families: c.families})
			}
			_, err := addresses.Claim(t.Context(), next, old, false)
			switch {
			case c.invalid != "":
				if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), c.invalid) {
					t.Errorf("got %v, want a 422 with %q", err, c.invalid)
				}
			case c.needs != "":
				if !apierrors.IsServiceUnavailable(err) || !strings.Contains(err.Error(), c.needs+", and the allocator plugin") {
					t.Errorf("got %v, want a 503 for %s", err, c.needs)
				}
			case err != nil || summary(next.Spec) != c.want:
				t.Errorf("got %s and error %v, want %s", summary(next.Spec), err, c.want)
			}
		})
	}
}

func TestOnRead(t *testing.T) {
	for stored, want := range map[string]string{
		`'clusterIP':'fd00::1'`: "[fd00::1] [IPv6] SingleStack",
		`'clusterIP':'10.0.0.1','clusterIPs':['10.0.0.1','fd00::1']`: "[10.0.0.1 fd00::1] [IPv4 IPv6] RequireDualStack",
		`'clusterIP':'None'`:                      "[None] [IPv4 IPv6] RequireDualStack",
		`'clusterIP':'None','selector':{'a':'b'}`: "[None] [IPv4] SingleStack",
		`'clusterIP':'None','ipFamilies':['IPv6'],'ipFamilyPolicy':'SingleStack'`: "[None] [IPv6] SingleStack",
		`'type':'ExternalName','internalTrafficPolicy':'Cluster'`:                 "[] []",
	} {
		service := parse(t, stored)
		NewAddresses(Options{}).OnRead(service)
		if got := summary(service.Spec); got != want {
			t.Errorf("%s: got %s, want %s", stored, got, want)
		}
		if external := service.Spec.Type == core.ServiceTypeExternalName; external != (service.Spec.InternalTrafficPolicy == nil) {
			t.Errorf("%s: only an ExternalName Service has no internalTrafficPolicy", stored)
		}
	}
}
