package admission

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/discovery"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/openapi"
	"k8s.io/client-go/openapi/openapitest"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	_ "k8s.io/kubernetes/pkg/apis/core/install"

	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeClient adds the OpenAPI index, which the policy plugin fetches and the fake lacks.
type fakeClient struct{ *fake.Clientset }

type fakeDiscovery struct{ discovery.DiscoveryInterfaces }

func (c fakeClient) Discovery() discovery.DiscoveryInterfaces {
	return fakeDiscovery{c.Clientset.Discovery()}
}
func (fakeDiscovery) OpenAPIV3() openapi.Client { return openapitest.NewFakeClient() }

func load(t *testing.T, selection config.Admission) *Config {
	t.Helper()
	config, err := Load(selection)
	must(t, err)
	return config
}

func newChain(config *Config, objects ...runtime.Object) *Chain {
	client := fakeClient{fake.NewSimpleClientset(objects...)}
	return New(Options{
		Config:     config,
		Client:     client,
		Dynamic:    dynamicfake.NewSimpleDynamicClient(runtime.NewScheme()),
		Informers:  informers.NewFactory(client),
		Authorizer: authorizerfactory.NewAlwaysAllowAuthorizer(),
	})
}

func createPod(ctx context.Context, chain *Chain, namespace string) (*core.Pod, error) {
	pod := &core.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: namespace},
		Spec:       core.PodSpec{Containers: []core.Container{{Name: "web"}}},
	}
	v1 := corev1.SchemeGroupVersion
	request := admission.NewAttributesRecord(pod, nil, v1.WithKind("Pod"), namespace, pod.Name,
		v1.WithResource("pods"), "", admission.Create, &metav1.CreateOptions{}, false, &user.DefaultInfo{Name: "ann"})
	objects := admission.NewObjectInterfacesFromScheme(legacyscheme.Scheme)
	if err := chain.Admit(ctx, request, objects); err != nil {
		return nil, err
	}
	return pod, chain.Validate(ctx, request, objects)
}

func TestOrder(t *testing.T) {
	// As kube-apiserver --help lists them.
	const want = "NamespaceLifecycle LimitRanger ServiceAccount TaintNodesByCondition PodSecurity Priority " +
		"DefaultTolerationSeconds DefaultStorageClass StorageObjectInUseProtection PodGroupProtection " +
		"PersistentVolumeClaimResize RuntimeClass CertificateApproval CertificateSigning ClusterTrustBundleAttest " +
		"CertificateSubjectRestriction DefaultIngressClass PodTopologyLabels NodeDeclaredFeatureValidator " +
		"PodResizeValidator MutatingAdmissionPolicy MutatingAdmissionWebhook ValidatingAdmissionPolicy " +
		"ValidatingAdmissionWebhook ResourceQuota"
	if got := strings.Join(load(t, config.Admission{}).names, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWritesWaitForTheCaches(t *testing.T) {
	chain := newChain(load(t, config.Admission{}),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "open"}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: "strict", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
		}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default", Namespace: "open"}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default", Namespace: "strict"}},
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "usual"}, Value: 7, GlobalDefault: true},
	)
	ctx := t.Context()
	over, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := createPod(over, chain, "open"); !apierrors.IsServiceUnavailable(err) || chain.Check(ctx) == nil {
		t.Fatalf("before the start: %v, and the check says %v", err, chain.Check(ctx))
	}

	started := make(chan error, 1)
	go func() { started <- chain.Start(ctx) }()
	bounded, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	pod, err := createPod(bounded, chain, "open")
	must(t, err)
	must(t, <-started)
	must(t, chain.Check(ctx))
	if spec := pod.Spec; spec.PriorityClassName != "usual" || *spec.Priority != 7 ||
		spec.ServiceAccountName != "default" || len(spec.Tolerations) != 2 {
		t.Errorf("admitted as %+v", spec)
	}
	for namespace, want := range map[string]string{
		"absent": `namespaces "absent" not found`,
		"strict": `violates PodSecurity "restricted:latest"`,
	} {
		if _, err := createPod(ctx, chain, namespace); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPolicyParameters(t *testing.T) {
	client := fake.NewSimpleClientset()
	factory := &sharedFactory{SharedInformerFactory: informers.NewFactory(client), stop: t.Context().Done()}
	for _, partial := range []string{"pods", "nodes"} {
		if _, err := factory.ForResource(corev1.SchemeGroupVersion.WithResource(partial)); err == nil {
			t.Errorf("a policy would see trimmed %s", partial)
		}
	}
	configMaps, err := factory.ForResource(corev1.SchemeGroupVersion.WithResource("configmaps"))
	must(t, err)
	policyRemoved := make(chan struct{})
	close(policyRemoved)
	factory.Start(policyRemoved)
	select {
	case <-configMaps.Informer().HasSyncedChecker().Done():
	case <-time.After(30 * time.Second):
		t.Error("the informer ended with the policy")
	}
}

func TestMapperFollowsDiscovery(t *testing.T) {
	client, now := fake.NewSimpleClientset(), time.Now()
	serve := func(kind, plural string) {
		client.Resources = []*metav1.APIResourceList{{
			GroupVersion: "example.com/v1", APIResources: []metav1.APIResource{{Name: plural, Kind: kind}},
		}}
	}
	m := newMapper(client.Discovery(), func() time.Time { return now })
	if len(client.Actions()) != 0 {
		t.Error("discovery ran before it was needed")
	}
	for _, step := range []struct {
		after              time.Duration
		kind, plural, want string
	}{
		{0, "Other", "others", ""},
		{0, "Limit", "limits", ""},
		{missLifetime, "Limit", "limits", "limits"},
		{missLifetime, "Limit", "bounds", "limits"},
		{mappingLifetime, "Limit", "bounds", "bounds"},
	} {
		serve(step.kind, step.plural)
		now = now.Add(step.after)
		got := ""
		mapping, err := m.RESTMapping(schema.GroupKind{Group: "example.com", Kind: "Limit"}, "v1")
		if !meta.IsNoMatchError(err) {
			must(t, err)
			got = mapping.Resource.Resource
		}
		if got != step.want {
			t.Errorf("%v: got %q", step, got)
		}
	}
}

func TestServiceResolver(t *testing.T) {
	service := func(name string, spec corev1.ServiceSpec) *corev1.Service {
		return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "hooks"}, Spec: spec}
	}
	resolver := serviceResolver{fake.NewSimpleClientset(
		service("named", corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"}),
		service("numbered", corev1.ServiceSpec{
			Type: corev1.ServiceTypeClusterIP, ClusterIP: "127.0.0.2", Ports: []corev1.ServicePort{{Port: 8443}},
		}),
	).CoreV1()}
	for name, want := range map[string]string{"named": "https://localhost:8443", "numbered": "https://127.0.0.2:8443"} {
		if got, err := resolver.ResolveEndpoint("hooks", name, 8443); err != nil || got.String() != want {
			t.Errorf("%s: got %v, %v; want %s", name, got, err, want)
		}
	}
	if _, err := resolver.ResolveEndpoint("hooks", "absent", 8443); !apierrors.IsNotFound(err) {
		t.Errorf("an absent Service: %v", err)
	}
}
