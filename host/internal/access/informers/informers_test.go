package informers

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	quota "k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	securityapi "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/clock"
	"sigs.k8s.io/randfill"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestClientUsesTheSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "api") // A test's own folder may be too long for a socket.
	must(t, err)
	defer func() { must(t, os.RemoveAll(dir)) }()
	socket := filepath.Join(dir, "s")
	listener, err := net.Listen("unix", socket)
	must(t, err)
	echo := func(w http.ResponseWriter, r *http.Request) {
		h := r.Header
		_, _ = fmt.Fprint(w, h["Authorization"], h["Accept"], h["Accept-Encoding"], h["User-Agent"])
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(echo)}}
	server.Start()
	defer server.Close()

	loopback, err := New(socket, "secret")
	must(t, err)
	defer loopback.Close()
	client := loopback.Client.CoreV1().RESTClient()
	got, err := client.Get().DoRaw(t.Context())
	must(t, err)
	const want = "[Bearer secret] [application/vnd.kubernetes.protobuf,application/json] [] [kube-apiserver/bulkhead]"
	if string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if client.GetRateLimiter() != nil {
		t.Error("the client is rate limited")
	}
}

func TestCachesHoldTrimmedObjects(t *testing.T) {
	labels := map[string]string{"zone": "a"}
	meta := metav1.ObjectMeta{
		Name: "x", Labels: labels, Annotations: labels,
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl"}},
	}
	kept := corev1.NodeStatus{
		Allocatable: corev1.ResourceList{"cpu": resource.MustParse("2")}, DeclaredFeatures: []string{"F"},
	}
	node := &corev1.Node{ObjectMeta: meta, Status: kept}
	node.Status.Images = []corev1.ContainerImage{{SizeBytes: 1}}
	factory := NewFactory(fake.NewSimpleClientset(node, &corev1.Namespace{ObjectMeta: meta}, &corev1.Pod{
		ObjectMeta: meta,
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "c", Env: []corev1.EnvVar{{Name: "PASSWORD"}}},
		}},
	}))
	core := factory.Core().V1()
	nodes, namespaces, pods := core.Nodes().Informer(), core.Namespaces().Informer(), core.Pods().Informer()
	ctx, cancel := context.WithCancel(t.Context())
	defer factory.Shutdown()
	defer cancel()
	must(t, Sync(ctx, factory))

	got := []any{nodes.GetStore().List()[0], namespaces.GetStore().List()[0], pods.GetStore().List()[0]}
	want := []any{
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "x", Labels: labels}, Status: kept},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "x", Labels: labels, Annotations: labels}},
		&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "x"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c"}}},
		},
	}
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestReadersCannotTellATrimmedPod(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	must(t, err)
	filler := randfill.NewWithSeed(1).NilChance(0.4).NumElements(1, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(100), resource.DecimalSI)
		},
		func(name *corev1.ResourceName, c randfill.Continue) {
			*name = []corev1.ResourceName{"cpu", "memory", "example.com/gpu"}[c.Intn(3)]
		},
		func(*metav1.FieldsV1, randfill.Continue) {},
	)
	for i := range 300 {
		pod := &corev1.Pod{}
		filler.Fill(pod)
		pod.Annotations = map[string]string{
			corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix + "c": "unconfined",
			"seccomp.security.alpha.kubernetes.io/pod":                      "unconfined",
		}
		for j := range min(len(pod.Spec.Containers), len(pod.Status.ContainerStatuses)) {
			pod.Status.ContainerStatuses[j].Name = pod.Spec.Containers[j].Name
		}
		if i%2 == 0 {
			pod.Status.Conditions = append(pod.Status.Conditions,
				corev1.PodCondition{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible})
		}
		trimmed := pod.DeepCopy()
		trimPod(trimmed)

		versions := []securityapi.Version{securityapi.MajorMinorVersion(1, 0), securityapi.LatestVersion()}
		for _, version := range versions {
			for _, level := range []securityapi.Level{securityapi.LevelBaseline, securityapi.LevelRestricted} {
				at := securityapi.LevelVersion{Level: level, Version: version}
				got := evaluator.EvaluatePod(at, &trimmed.ObjectMeta, &trimmed.Spec)
				want := evaluator.EvaluatePod(at, &pod.ObjectMeta, &pod.Spec)
				if !reflect.DeepEqual(got, want) {
					t.Fatalf("pod %d at %s:\ngot  %v\nwant %v", i, at, got, want)
				}
			}
		}
		got, err := quota.PodUsageFunc(trimmed, clock.RealClock{})
		must(t, err)
		want, err := quota.PodUsageFunc(pod, clock.RealClock{})
		must(t, err)
		if !equality.Semantic.DeepEqual(got, want) {
			t.Fatalf("pod %d is charged %v, want %v", i, got, want)
		}
	}
}

func TestPodsAreHeldOnlyForWhoeverAsksForTheInformer(t *testing.T) {
	for _, informed := range []bool{false, true} {
		pod := func(namespace, name string) *corev1.Pod {
			return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		}
		client := fake.NewSimpleClientset(pod("a", "one"), pod("a", "two"), pod("b", "three"))
		factory := NewFactory(client)
		lister := factory.Core().V1().Pods().Lister()
		if informed {
			factory.Core().V1().Pods().Informer()
		}
		ctx, cancel := context.WithCancel(t.Context())
		must(t, Sync(ctx, factory))
		if HoldsPods(factory) != informed {
			t.Errorf("informed %t: HoldsPods says otherwise", informed)
		}
		if watched := len(client.Actions()) > 0; watched != informed {
			t.Errorf("informed %t: the start made the calls %v", informed, client.Actions())
		}

		listed, err := lister.Pods("a").List(labels.Everything())
		must(t, err)
		_, err = lister.Pods("b").Get("three")
		must(t, err)
		if _, err := lister.Pods("b").Get("one"); len(listed) != 2 || !apierrors.IsNotFound(err) {
			t.Errorf("informed %t: listed %d Pods, and got %v for an absent one", informed, len(listed), err)
		}
		isGet := func(a clienttesting.Action) bool { return a.GetVerb() == "get" }
		if asked := slices.ContainsFunc(client.Actions(), isGet); asked == informed {
			t.Errorf("informed %t: the lister made the calls %v", informed, client.Actions())
		}
		cancel()
		factory.Shutdown()
	}
}
