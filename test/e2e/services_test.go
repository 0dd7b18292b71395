package e2e

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func nodePortService(name, ip string, port int32) *corev1.Service {
	return &corev1.Service{ObjectMeta: named(name), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeNodePort, ClusterIP: ip, Ports: []corev1.ServicePort{{Port: 80, NodePort: port}},
	}}
}

func allocatorOn(etcd *harness.Etcd, config string) harness.Options {
	return harness.Options{Set: []string{fmt.Sprintf("plugins.storage.config.endpoints=[%q]", etcd.URL), "plugins.allocator.config=" + config}}
}

// allocatorState is what a host's status says of its allocator.
type allocatorState struct {
	pid, passes int
	usage       []string
}

func allocatorOf(t *testing.T, server *harness.Bulkhead) (state allocatorState) {
	t.Helper()
	body, err := server.Client(harness.Admin).CoreV1().RESTClient().Get().AbsPath("/bulkhead/v1/status").DoRaw(bounded(t))
	check(t, err)
	var status struct {
		Plugins []struct {
			Name    string
			PID     int
			Details []struct{ Name, Value string }
		}
		Loops []struct {
			Name   string
			Passes int
		}
	}
	check(t, json.Unmarshal(body, &status))
	for _, plugin := range status.Plugins {
		if plugin.Name == "allocator" {
			state.pid = plugin.PID
			for _, detail := range plugin.Details {
				state.usage = append(state.usage, detail.Name+": "+detail.Value)
			}
		}
	}
	for _, loop := range status.Loops {
		if loop.Name == "allocator/repair-node-ports" {
			state.passes = loop.Passes
		}
	}
	return state
}

func wantUsage(t *testing.T, server *harness.Bulkhead, want ...string) {
	t.Helper()
	if got := allocatorOf(t, server).usage; !slices.Equal(got, want) {
		t.Errorf("the status shows %q, want %q", got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestDualStackServicesInTinyAndHugeRanges(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	server := harness.StartBulkhead(t, harness.Options{Set: []string{`plugins.allocator.config={serviceCIDRs: ["fd00:1::/64", 10.0.0.0/30], nodePorts: 30000-30002}`}})
	client := server.Client(harness.Admin).CoreV1()
	services := client.Services(namespace)
	api, err := services.Get(ctx, "kubernetes", metav1.GetOptions{})
	check(t, err)
	if api.Spec.ClusterIP != "fd00:1::1" {
		t.Errorf("the kubernetes Service is on %s", api.Spec.ClusterIP)
	}
	setPolicy := func(name, policy string) (*corev1.Service, error) {
		return services.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"ipFamilyPolicy":%q}}`, policy), metav1.PatchOptions{})
	}

	const far = "fd00:1::dead:beef:0:1"
	for name, ip := range map[string]string{"a": "", "b": far, "c": "10.0.0.1"} {
		_, err := services.Create(ctx, nodePortService(name, ip, 0), metav1.CreateOptions{})
		check(t, err)
	}
	_, err = services.Create(ctx, nodePortService("d", far, 0), metav1.CreateOptions{})
	wantError(t, err, "provided IP is already allocated")
	_, err = services.Create(ctx, nodePortService("d", "", 0), metav1.CreateOptions{})
	wantError(t, err, "Internal error occurred: failed to allocate a nodePort: range is full")

	dual, err := setPolicy("a", "RequireDualStack")
	check(t, err)
	if ips := dual.Spec.ClusterIPs; len(ips) != 2 || !netip.MustParsePrefix("fd00:1::/64").Contains(netip.MustParseAddr(ips[0])) || ips[1] != "10.0.0.2" {
		t.Errorf("a second family gave %v", ips)
	}
	_, err = setPolicy("b", "PreferDualStack")
	wantError(t, err, `Internal error occurred: failed to allocate a serviceIP for Service "b": range is full`)
	_, err = setPolicy("a", "SingleStack")
	check(t, err)
	_, err = setPolicy("b", "PreferDualStack")
	check(t, err)

	wantUsage(t, server, "fd00:1::/64: 3 used, 65533 free", "10.0.0.0/30: 2 used, 0 free", "30000-30002: 3 used, 0 free")
	metrics, err := client.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	check(t, err)
	for _, line := range []string{`bulkhead_allocator_used{plugin="allocator",range="10.0.0.0/30"} 2`, `bulkhead_allocator_free{plugin="allocator",range="fd00:1::/64"} 65533`} {
		if !strings.Contains(string(metrics), line) {
			t.Errorf("the metrics lack %s", line)
		}
	}
}

func TestRepairFollowsTheConfigAndRebuildsBitmaps_Slow(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	etcd := harness.StartEtcd(t)
	raw, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}})
	check(t, err)
	defer func() { _ = raw.Close() }()
	server := harness.StartBulkhead(t, allocatorOn(etcd, "{serviceCIDRs: [10.0.0.0/28], nodePorts: 30000-30009}"))
	client := server.Client(harness.Admin)
	services := client.CoreV1().Services(namespace)
	create := func(name, ip string, port int32) error {
		_, err := services.Create(ctx, nodePortService(name, ip, port), metav1.CreateOptions{})
		return err
	}
	restart := func(options harness.Options) {
		check(t, server.Stop())
		server.Options = options
		check(t, server.Start())
	}
	awaitWarnings := func(reasons ...string) {
		for _, reason := range reasons {
			eventually(t, "there is a Warning "+reason, func() bool {
				events, err := client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=a,reason=" + reason})
				return err == nil && len(events.Items) == 1
			})
		}
	}
	check(t, create("a", "10.0.0.9", 30009))

	_, err = raw.Delete(ctx, "/registry/ranges/serviceips")
	check(t, err)
	_, err = raw.Put(ctx, "/registry/ranges/servicenodeports", "garbage")
	check(t, err)
	// The rebuild voids this try's release, so its port is named: a random one could leak into the next range.
	wantError(t, create("b", "10.0.0.9", 30008), "provided IP is already allocated")
	wantError(t, create("b", "", 30009), "provided port is already allocated")
	awaitWarnings("ClusterIPNotAllocated", "PortNotAllocated")

	// The addresses move, and the ports shrink.
	restart(allocatorOn(etcd, "{serviceCIDRs: [10.1.0.0/29], nodePorts: 30000-30003}"))
	awaitWarnings("ClusterIPOutOfRange", "PortOutOfRange")
	api, err := services.Get(ctx, "kubernetes", metav1.GetOptions{})
	check(t, err)
	cidr, err := client.NetworkingV1().ServiceCIDRs().Get(ctx, "kubernetes", metav1.GetOptions{})
	check(t, err)
	if api.Spec.ClusterIP != "10.1.0.1" || !slices.Equal(cidr.Spec.CIDRs, []string{"10.1.0.0/29"}) || len(cidr.Status.Conditions) != 1 {
		t.Errorf("after a move, the kubernetes Service is on %s, and its ServiceCIDR is %v", api.Spec.ClusterIP, cidr)
	}
	check(t, create("b", "", 0))
	wantUsage(t, server, "10.1.0.0/29: 2 used, 4 free", "30000-30003: 1 used, 3 free")

	disabled := allocatorOn(etcd, "{}")
	disabled.Set = append(disabled.Set, "plugins.allocator.enabled=false")
	restart(disabled)
	if err := create("c", "", 0); !apierrors.IsServiceUnavailable(err) || !strings.Contains(err.Error(), "allocator plugin") {
		t.Errorf("without an allocator, a create gave %v", err)
	}
	_, err = services.Update(ctx, nodePortService("a", "", 0), metav1.UpdateOptions{})
	check(t, err)
	check(t, services.Delete(ctx, "b", metav1.DeleteOptions{}))

	// Both grow to hold everything, and what b left behind is collected.
	restart(allocatorOn(etcd, "{serviceCIDRs: [10.0.0.0/15], nodePorts: 30000-30099, repairInterval: 20ms}"))
	wantError(t, create("b", "", 30009), "provided port is already allocated")
	eventually(t, "the leaks are collected", func() bool {
		return slices.Equal(allocatorOf(t, server).usage, []string{"10.0.0.0/15: 2 used, 131068 free", "30000-30099: 1 used, 99 free"})
	})
}

func TestEitherServerKnowsTheOthersNodePorts_Slow(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	etcd := harness.StartEtcd(t)
	bulkhead := harness.StartBulkhead(t, allocatorOn(etcd, "{}"))
	ours := bulkhead.Client(harness.Admin).CoreV1().Services(namespace)
	reference := harness.StartReference(t, harness.ReferenceOptions{Etcd: etcd})
	theirs := reference.Client(harness.Admin).CoreV1().Services(namespace)

	// kube-apiserver has done its repair by now, so only the bitmap can tell it of this port.
	_, err := ours.Create(ctx, nodePortService("ours", "10.96.0.9", 30009), metav1.CreateOptions{})
	check(t, err)
	_, err = theirs.Create(ctx, nodePortService("theirs", "10.96.0.10", 30010), metav1.CreateOptions{})
	check(t, err)
	_, err = theirs.Create(ctx, nodePortService("refused", "", 30009), metav1.CreateOptions{})
	wantError(t, err, "provided port is already allocated")

	check(t, bulkhead.Stop())
	check(t, bulkhead.Start())
	_, err = ours.Create(ctx, nodePortService("refused", "10.96.0.10", 0), metav1.CreateOptions{})
	wantError(t, err, "provided IP is already allocated")
	wantUsage(t, bulkhead, "10.96.0.0/16: 3 used, 65531 free", "30000-32767: 2 used, 2766 free")
}
