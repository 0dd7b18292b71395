package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestUnreadableValuesAreNamedContainedAndRemovable_Slow(t *testing.T) {
	t.Parallel()
	const (
		pod     = "/registry/pods/default/damaged"
		quota   = "/registry/resourcequotas/kube-public/damaged"
		webhook = "/registry/validatingwebhookconfigurations/damaged"
	)
	etcd := harness.StartEtcd(t)
	raw := rawClient(t, etcd)
	damage := func(key string) {
		_, err := raw.Put(bounded(t), key, "k8s\x00\xff")
		check(t, err)
	}
	for _, key := range []string{pod, quota, webhook, "/registry/minions/damaged", "/registry/namespaces/damaged", "/registry/clusterroles/damaged"} {
		damage(key)
	}
	s := startCached(t, onEtcd(etcd))
	wantNamed := func(key string, err error) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(err), key) {
			t.Errorf("got %v, want an error that names %s", err, key)
		}
	}
	write := func(space string) error {
		_, err := s.client.CoreV1().ConfigMaps(space).Create(s.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "c"}}, metav1.CreateOptions{})
		return err
	}
	unsafely := metav1.DeleteOptions{IgnoreStoreReadErrorWithClusterBreakingPotential: new(true)}

	// What may forbid a write holds up the writes in its reach, but not its own removal.
	wantNamed(webhook, write(namespace))
	check(t, s.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(s.ctx, "damaged", unsafely))
	eventually(t, "writes are admitted", func() bool { return write(namespace) == nil })
	wantNamed(quota, write(metav1.NamespacePublic))

	pods := s.client.CoreV1().Pods(namespace)
	_, err := pods.Get(s.ctx, "damaged", metav1.GetOptions{ResourceVersion: "0"})
	wantNamed(pod, err)
	for _, options := range []metav1.ListOptions{{}, {LabelSelector: "app=x"}, {FieldSelector: "spec.nodeName=n1"}} {
		_, err = pods.List(s.ctx, options)
		wantNamed(pod, err)
		watcher, err := pods.Watch(s.ctx, options)
		check(t, err)
		wantNamed(pod, apierrors.FromObject((<-watcher.ResultChan()).Object))
		watcher.Stop()
	}
	_, err = s.client.CoreV1().Pods(metav1.NamespacePublic).List(s.ctx, metav1.ListOptions{})
	check(t, err)
	check(t, pods.Delete(s.ctx, "damaged", unsafely))
	_, err = pods.List(s.ctx, metav1.ListOptions{})
	check(t, err)

	// A binding that turns unreadable grants nothing any more.
	_, err = s.client.RbacV1().ClusterRoleBindings().Create(s.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("grant"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:authenticated"}},
	}, metav1.CreateOptions{})
	check(t, err)
	asAlice := func() error {
		_, err := s.Client(harness.Alice).CoreV1().Pods(namespace).List(s.ctx, metav1.ListOptions{})
		return err
	}
	eventually(t, "the binding grants", func() bool { return asAlice() == nil })
	damage("/registry/clusterrolebindings/grant")
	eventually(t, "the damaged binding does not", func() bool { return apierrors.IsForbidden(asAlice()) })
}

func TestPluginsGoOnPastUnreadableValues_Slow(t *testing.T) {
	t.Parallel()
	const definition = "/registry/apiextensions.k8s.io/customresourcedefinitions/widgets.example.com"
	etcd := harness.StartEtcd(t)
	raw := rawClient(t, etcd)
	for _, key := range []string{
		definition, "/registry/apiregistration.k8s.io/apiservices/v1.shop.example.org", "/registry/apiregistration.k8s.io/apiservices/v1.apps",
		"/registry/flowschemas/damaged", "/registry/prioritylevelconfigurations/damaged",
	} {
		_, err := raw.Put(bounded(t), key, "k8s\x00\xff")
		check(t, err)
	}
	ctx := bounded(t)
	api := harness.StartBulkhead(t, harness.Options{Set: []string{onEtcd(etcd)}}).Client(harness.Admin).CoreV1().RESTClient()
	get := func(path string) error { return api.Get().AbsPath(path).MaxRetries(0).Do(ctx).Error() }

	check(t, get("/readyz"))
	check(t, get("/apis/apps/v1/deployments"))
	eventually(t, "flow control has stored its schemas", func() bool { return get("/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/catch-all") == nil })
	if err := get("/apis/example.com/v1/widgets/one"); !apierrors.IsStoreReadError(err) || !strings.Contains(err.Error(), definition) {
		t.Errorf("got %v, want a StoreReadError that names %s", err, definition)
	}
	const thing = "/apis/shop.example.org/v1/things/one"
	if err := get(thing); !apierrors.IsServiceUnavailable(err) {
		t.Errorf("got %v, want a 503", err)
	}
	check(t, api.Delete().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices/v1.shop.example.org").
		Body(&metav1.DeleteOptions{IgnoreStoreReadErrorWithClusterBreakingPotential: new(true)}).Do(ctx).Error())
	eventually(t, "the API is gone", func() bool { return apierrors.IsNotFound(get(thing)) })
}
