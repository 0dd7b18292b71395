package backends

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	fillers, fillerBytes = 16, 256 << 10
	fillerNamespace      = "fillers"

	definitionToDelete = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: carts.example.com},
  spec: {group: example.com, scope: Namespaced, names: {plural: carts, kind: Cart},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	objectsToDelete = `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}
---
{apiVersion: v1, kind: Pod, metadata: {name: deleted}, spec: {serviceAccountName: robot, nodeName: a, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: evicted}, spec: {serviceAccountName: robot, nodeName: a, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: 10.96.0.77, ports: [{port: 80}]}}
---
{apiVersion: example.com/v1, kind: Cart, metadata: {name: held, finalizers: [example.com/a, example.com/b]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: slow}}
---
{apiVersion: v1, kind: Secret, metadata: {name: held, namespace: slow, finalizers: [example.com/a]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: orphan-owner}}
---
{apiVersion: v1, kind: Secret, metadata: {name: foreground-owner}}
---
{apiVersion: v1, kind: Secret, metadata: {name: background-owner}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: operator}}`
)

func createFiller(ctx context.Context, server *harness.Bulkhead, namespace string) error {
	_, err := server.Client(harness.Admin).CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"},
		BinaryData: map[string][]byte{"zeros": make([]byte, fillerBytes)},
	}, metav1.CreateOptions{})
	return err
}

func createFillers(t *testing.T, server *harness.Bulkhead) {
	kubectl(t, server, "", "create", "namespace", fillerNamespace)
	for range fillers {
		check(t, createFiller(t.Context(), server, fillerNamespace))
	}
}

func isFull(err error) bool {
	return apierrors.IsInternalError(err) && strings.HasPrefix(err.Error(), "storage is full")
}

func eventually(t *testing.T, what string, holds func(context.Context) bool) {
	t.Helper()
	if wait.PollUntilContextCancel(bounded(t), 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return holds(ctx), nil
	}) != nil {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// fullStore is a server whose store is past its quota, so that not even the smallest ordinary write fits.
type fullStore struct {
	*testing.T
	server *harness.Bulkhead
}

// kubectl takes its arguments as one line.
func (s fullStore) kubectl(line string) string {
	s.Helper()
	return kubectl(s.T, s.server, "", strings.Fields(line)...)
}

func (s fullStore) refuses(line string) {
	s.Helper()
	if result, err := s.server.Kubectl(strings.Fields(line)...).Run(); err != nil || !strings.Contains(result.Stderr, "storage is full") {
		s.Fatalf("kubectl %.100s: %+v, %v", line, result, err)
	}
}

// shows waits until the API's answer for a path has text in it.
func (s fullStore) shows(path, text string) {
	s.Helper()
	eventually(s.T, path+" shows "+text, func(ctx context.Context) bool {
		body, _ := s.server.Client(harness.Admin).CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
		return strings.Contains(string(body), text)
	})
}

func (s fullStore) loses(path string) {
	s.Helper()
	s.shows(path, `"reason":"NotFound"`)
}

func startFullStore(t *testing.T, backend string) fullStore {
	s := fullStore{t, harness.StartBulkhead(t, harness.Options{Set: harness.UseStorage(t, backend)})}
	kubectl(t, s.server, definitionToDelete, "create", "--validate=false", "-f", "-")
	kubectl(t, s.server, objectsToDelete, "create", "--validate=false", "-f", "-")
	secrets := s.server.Client(harness.Admin).CoreV1().Secrets(metav1.NamespaceDefault)
	for _, policy := range []string{"orphan", "foreground", "background"} {
		owner, err := secrets.Get(t.Context(), policy+"-owner", metav1.GetOptions{})
		check(t, err)
		reference := metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("Secret"))
		dependent := metav1.ObjectMeta{Name: policy + "-dependent", OwnerReferences: []metav1.OwnerReference{*reference}}
		_, err = secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: dependent}, metav1.CreateOptions{})
		check(t, err)
	}
	createFillers(t, s.server)

	// The next start has to write: a default role, the bitmap of another range, and the controllers' first Lease.
	s.kubectl("delete clusterrole system:node")
	check(t, s.server.Stop())
	s.server.Options.Controllers = true
	s.server.Options.Set = append(s.server.Options.Set,
		"plugins.storage.config.quotaBytes=3000000", "plugins.allocator.config.nodePorts=31000-31100")
	check(t, s.server.Start())
	s.kubectl("get clusterrole system:node")
	s.shows("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/bulkhead-controllers", "holderIdentity")
	return s
}

func TestFullStoreIsEmptiedWithKubectl(t *testing.T) {
	t.Parallel()
	const inDefault = "/api/v1/namespaces/default"
	for _, backend := range []string{"storage-etcd", "storage-sqlite"} {
		t.Run(backend, func(t *testing.T) {
			s := startFullStore(t, backend)
			s.refuses("create configmap small")
			s.refuses("annotate lease operator more=data")
			s.refuses("create clusterrole mine --verb=get --resource=pods")
			s.kubectl(`patch lease operator --type=merge --patch={"spec":{"holderIdentity":"next"}}`)

			s.kubectl("delete pod deleted --wait=false")
			s.refuses("annotate pod deleted more=data")
			s.kubectl(`patch pod deleted --subresource=status --patch={"status":{"phase":"Succeeded","message":"stopped"}}`)
			s.kubectl("delete pod deleted --force")
			eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "evicted", Namespace: metav1.NamespaceDefault}}
			check(t, s.server.Client(harness.Admin).CoreV1().Pods(metav1.NamespaceDefault).EvictV1(t.Context(), eviction))
			s.shows(inDefault+"/pods/evicted", "deletionTimestamp")

			s.kubectl("delete service web")
			s.kubectl("create service clusterip again --clusterip=10.96.0.77 --tcp=80 --dry-run=server")

			for _, policy := range []string{"orphan", "foreground", "background"} {
				s.kubectl(fmt.Sprintf("delete secret %s-owner --cascade=%[1]s --wait=false", policy))
				s.loses(inDefault + "/secrets/" + policy + "-owner")
			}
			s.loses(inDefault + "/secrets/foreground-dependent")
			s.loses(inDefault + "/secrets/background-dependent")
			if owners := s.kubectl("get secret orphan-dependent -o jsonpath={.metadata.ownerReferences}"); owners != "" {
				t.Fatalf("the orphan's owners are %s", owners)
			}

			const dropFinalizer = ` --type=json --patch=[{"op":"remove","path":"/metadata/finalizers/0"}]`
			s.kubectl("delete crd carts.example.com --wait=false")
			s.shows("/apis/example.com/v1/namespaces/default/carts/held", "deletionTimestamp")
			s.kubectl("patch cart held" + dropFinalizer)
			s.kubectl("patch cart held" + dropFinalizer)
			s.loses("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/carts.example.com")

			s.kubectl("delete namespace slow --wait=false")
			s.shows("/api/v1/namespaces/slow", "SomeFinalizersRemain")
			s.kubectl("patch secret held --namespace=slow" + dropFinalizer)
			s.loses("/api/v1/namespaces/slow")

			s.refuses("create configmap small")
			s.kubectl("delete namespace --wait=false " + fillerNamespace)
			s.loses("/api/v1/namespaces/" + fillerNamespace)
			emptied := time.Now()
			// The backend's own compaction would come minutes after this has given up.
			eventually(t, "writes resume", func(ctx context.Context) bool {
				return !isFull(createFiller(ctx, s.server, metav1.NamespaceDefault))
			})
			t.Logf("writes resumed after %s", time.Since(emptied))
			s.kubectl("create configmap small")
		})
	}
}

// Not even the reserve takes a put here, as on a store that has none.
func TestGarbageIsCollectedWithNoRoomForALease(t *testing.T) {
	t.Parallel()
	s := fullStore{t, harness.StartBulkhead(t, harness.Options{Set: harness.UseStorage(t, "storage-sqlite")})}
	s.kubectl("create secret generic owner")
	owner, err := s.server.Client(harness.Admin).CoreV1().Secrets(metav1.NamespaceDefault).Get(t.Context(), "owner", metav1.GetOptions{})
	check(t, err)
	reference := metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("Secret"))
	_, err = configMaps(s.server).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "dependent", OwnerReferences: []metav1.OwnerReference{*reference}},
	}, metav1.CreateOptions{})
	check(t, err)
	for range 24 {
		check(t, createFiller(t.Context(), s.server, metav1.NamespaceDefault))
	}
	check(t, s.server.Stop())
	s.server.Options.Controllers = true
	s.server.Options.Set = append(s.server.Options.Set, "plugins.storage.config.quotaBytes=1048576")
	check(t, s.server.Start())

	s.kubectl("delete secret owner")
	s.loses("/api/v1/namespaces/default/configmaps/dependent")
	s.loses("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/bulkhead-controllers")
}
