package e2e

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func startOnEtcd(t *testing.T, etcd *harness.Etcd) *harness.Bulkhead {
	return harness.StartBulkhead(t, harness.Options{Set: []string{fmt.Sprintf("plugins.storage.config.endpoints=[%q]", etcd.URL)}})
}

// startBeside starts a further host of first's cluster.
func startBeside(t *testing.T, first *harness.Bulkhead) *harness.Bulkhead {
	options := first.Options
	options.KeysOf = first
	return harness.StartBulkhead(t, options)
}

func TestExternalEtcdHoldsTheState_Slow(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	etcd := harness.StartEtcd(t)
	first := startOnEtcd(t, etcd)
	configMaps := first.Client(harness.Admin).CoreV1().ConfigMaps(namespace)
	created, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: named("kept")}, metav1.CreateOptions{})
	check(t, err)

	etcd.Kill()
	check(t, etcd.Start())
	_, err = configMaps.Get(ctx, "kept", metav1.GetOptions{})
	check(t, err)
	check(t, first.Stop())

	found, err := startBeside(t, first).Client(harness.Admin).CoreV1().ConfigMaps(namespace).Get(ctx, "kept", metav1.GetOptions{})
	check(t, err)
	if !equality.Semantic.DeepEqual(found, created) {
		t.Errorf("a server with a new data directory reads %v, want %v", found, created)
	}
}

// storedObject is an entry of testdata/stored.yaml.
type storedObject struct {
	Resource   string                    `json:"resource"`
	Namespaced bool                      `json:"namespaced"`
	Prefix     string                    `json:"prefix"`
	Leased     bool                      `json:"leased"`
	Object     unstructured.Unstructured `json:"object"`
}

// Each server skips a write whose encoding equals the stored bytes. So if one server's empty patch
// of the other's object makes no revision, both write the same bytes under the same key.
func TestEitherServerOpensTheOthersEtcd_Slow(t *testing.T) {
	t.Parallel()
	file, err := os.ReadFile("testdata/stored.yaml")
	check(t, err)
	var objects []storedObject
	check(t, yaml.UnmarshalStrict(file, &objects))

	etcd := harness.StartEtcd(t)
	bulkhead := harness.StartBulkhead(t, harness.Options{Set: []string{
		fmt.Sprintf("plugins.storage.config.endpoints=[%q]", etcd.URL), "encryption.sealSecrets=never",
	}})
	// Without its cache, kube-apiserver compares with what etcd holds.
	reference := harness.StartReference(t, harness.ReferenceOptions{Etcd: etcd, Args: []string{"--watch-cache=false"}})
	raw, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}})
	check(t, err)
	defer func() { _ = raw.Close() }()
	_, err = bulkhead.Client(harness.Admin).CoreV1().ServiceAccounts(namespace).Create(bounded(t), &corev1.ServiceAccount{ObjectMeta: named("default")}, metav1.CreateOptions{})
	check(t, err)

	for i, stored := range objects {
		t.Run(stored.Object.GetAPIVersion()+"/"+stored.Resource, func(t *testing.T) {
			stored.handOver(t, raw, fmt.Sprintf("from-bulkhead-%d", i), bulkhead.Endpoint, reference.Endpoint)
			stored.handOver(t, raw, fmt.Sprintf("from-reference-%d", i), reference.Endpoint, bulkhead.Endpoint)
		})
	}
	t.Run("custom resources", func(t *testing.T) {
		mustCreate(t, crdsOf(bulkhead.Endpoint), plainCRD("widgets", "Widget"))
		established, err := crdsOf(bulkhead.Endpoint).Get(bounded(t), "widgets.example.com", metav1.GetOptions{})
		check(t, err)
		patched, err := crdsOf(reference.Endpoint).Patch(bounded(t), established.GetName(), types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		if err != nil || !equality.Semantic.DeepEqual(patched, established) {
			t.Errorf("kube-apiserver changed the definition\nfrom %v\n  to %v, %v", established, patched, err)
		}
		eventually(t, "kube-apiserver serves the kind", func() bool {
			_, err := customOf(reference.Endpoint, "v1", "widgets").List(t.Context(), metav1.ListOptions{})
			return err == nil
		})
		stored := storedObject{Resource: "widgets", Prefix: "example.com/widgets", Object: *plainObject("Widget", "any")}
		stored.handOver(t, raw, "from-bulkhead", bulkhead.Endpoint, reference.Endpoint)
		stored.handOver(t, raw, "from-reference", reference.Endpoint, bulkhead.Endpoint)
	})
}

func (s storedObject) handOver(t *testing.T, raw *clientv3.Client, name string, writer, reader harness.Endpoint) {
	t.Helper()
	ctx := bounded(t)
	object, resource := s.Object.DeepCopy(), s.Object.GroupVersionKind().GroupVersion().WithResource(s.Resource)
	object.SetName(name)
	key := "/registry/" + s.Prefix + "/" + name
	if s.Namespaced {
		object.SetNamespace(namespace)
		key = "/registry/" + s.Prefix + "/" + namespace + "/" + name
	}
	created, err := writer.Dynamic(harness.Admin).Resource(resource).Namespace(object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{})
	check(t, err)

	entry, err := raw.Get(ctx, key)
	check(t, err)
	if len(entry.Kvs) != 1 || strconv.FormatInt(entry.Kvs[0].ModRevision, 10) != created.GetResourceVersion() || (entry.Kvs[0].Lease != 0) != s.Leased {
		t.Fatalf("%s holds %v, want revision %s and leased: %t", key, entry.Kvs, created.GetResourceVersion(), s.Leased)
	}

	patched, err := reader.Dynamic(harness.Admin).Resource(resource).Namespace(object.GetNamespace()).Patch(ctx, name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	check(t, err)
	if !equality.Semantic.DeepEqual(patched, created) {
		rewritten, err := raw.Get(ctx, key)
		check(t, err)
		t.Errorf("the other server changed %s\nfrom %v\n  to %v\nfrom %v\n  to %v", key, created, patched, entry.Kvs, rewritten.Kvs)
	}
}
