package dropin

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// batchLabel marks the test's objects. The servers' own, such as their leases, change as they run.
const batchLabel = "batch"

func TestEtcdIsHandedOverAndBack(t *testing.T) {
	t.Parallel()
	handOverAndBack(t, harness.ReferenceOptions{Etcd: harness.StartEtcd(t), Args: betaFlags})
}

func handOverAndBack(t *testing.T, options harness.ReferenceOptions) {
	server := harness.StartReference(t, options)
	createEveryKind(t, server.Endpoint, "first", 1)
	handed := awaitSettled(t, server.Endpoint)
	check(t, server.Close())

	server = standIn(t, options)
	requireEqual(t, "Bulkhead", server.Endpoint, handed)
	createEveryKind(t, server.Endpoint, "second", 2)
	for at := range handed {
		_, err := server.Dynamic(harness.Admin).Resource(at.resource).Namespace(at.namespace).Patch(bounded(t), at.name, types.MergePatchType,
			[]byte(`{"metadata":{"annotations":{"seen":"yes"}}}`), metav1.PatchOptions{})
		check(t, err)
	}
	returned := awaitSettled(t, server.Endpoint)
	if len(returned) != 2*len(handed) {
		t.Errorf("Bulkhead serves %d objects, want twice %d", len(returned), len(handed))
	}
	requireAddressesHeld(t, server.Endpoint, "first")
	check(t, server.Stop())

	server = harness.StartReference(t, options)
	requireEqual(t, "kube-apiserver", server.Endpoint, returned)
	requireAddressesHeld(t, server.Endpoint, "second")
}

func createEveryKind(t *testing.T, server harness.Endpoint, batch string, number int) {
	t.Helper()
	file, err := os.ReadFile("testdata/every-kind.yaml")
	check(t, err)
	var objects []unstructured.Unstructured
	check(t, yaml.Unmarshal([]byte(strings.NewReplacer("$(batch)", batch, "$(number)", fmt.Sprint(number)).Replace(string(file))), &objects))
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(server.Client(harness.Admin).Discovery()))
	for _, object := range objects {
		var mapping *meta.RESTMapping
		eventually(t, func() (err error) {
			kind := object.GroupVersionKind()
			if mapping, err = mapper.RESTMapping(kind.GroupKind(), kind.Version); err != nil {
				mapper.Reset()
			}
			return err
		})
		var client dynamic.ResourceInterface = server.Dynamic(harness.Admin).Resource(mapping.Resource)
		if mapping.Scope == meta.RESTScopeNamespace {
			client = server.Dynamic(harness.Admin).Resource(mapping.Resource).Namespace(batch)
		}
		object.SetLabels(map[string]string{batchLabel: batch})
		_, err = client.Create(bounded(t), &object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		check(t, err)
	}
}

type place struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

// snapshot reads the test's objects in every served version. It fails if a stored kind has none.
func snapshot(t *testing.T, server harness.Endpoint) (map[place]map[string]any, error) {
	_, lists, err := server.Client(harness.Admin).Discovery().ServerGroupsAndResources()
	if err != nil && len(lists) == 0 { // The local APIServices have no discovery document.
		return nil, err
	}
	objects := map[place]map[string]any{}
	for _, list := range lists {
		for _, served := range list.APIResources {
			if !slices.Contains(served.Verbs, "watch") {
				continue
			}
			resource := schema.FromAPIVersionAndKind(list.GroupVersion, "").GroupVersion().WithResource(served.Name)
			found, err := server.Dynamic(harness.Admin).Resource(resource).List(bounded(t), metav1.ListOptions{LabelSelector: batchLabel})
			if err != nil {
				return nil, err
			}
			if len(found.Items) == 0 {
				t.Fatalf("there is no object of %s", resource)
			}
			for _, object := range found.Items {
				objects[place{resource, object.GetNamespace(), object.GetName()}] = object.Object
			}
		}
	}
	return objects, nil
}

// awaitSettled returns a snapshot once the server has given a status to the kinds that it looks after.
func awaitSettled(t *testing.T, server harness.Endpoint) (objects map[place]map[string]any) {
	t.Helper()
	eventually(t, func() (err error) {
		objects, err = snapshot(t, server)
		for at, object := range objects {
			conditions, _, _ := unstructured.NestedSlice(object, "status", "conditions")
			if slices.Contains([]string{"apiservices", "customresourcedefinitions", "flowschemas"}, at.resource.Resource) && len(conditions) == 0 {
				return fmt.Errorf("%v has no condition", at)
			}
		}
		return err
	})
	return objects
}

func requireEqual(t *testing.T, name string, server harness.Endpoint, want map[place]map[string]any) {
	t.Helper()
	var got map[place]map[string]any
	eventually(t, func() (err error) {
		if got, err = snapshot(t, server); err == nil && len(got) != len(want) {
			return fmt.Errorf("%s serves %d objects, want %d", name, len(got), len(want))
		}
		return err
	})
	for at, object := range want {
		if !equality.Semantic.DeepEqual(got[at], object) {
			t.Errorf("%s serves %v otherwise:\n%s", name, at, diff.Diff(object, got[at]))
		}
	}
}

func requireAddressesHeld(t *testing.T, server harness.Endpoint, batch string) {
	t.Helper()
	services := server.Client(harness.Admin).CoreV1().Services(batch)
	theirs, err := services.Get(bounded(t), "one", metav1.GetOptions{})
	check(t, err)
	sameIP, samePort := theirs.DeepCopy(), theirs.DeepCopy()
	sameIP.Spec.Ports[0].NodePort = 0
	samePort.Spec.ClusterIP, samePort.Spec.ClusterIPs = "", nil
	for _, rival := range []*corev1.Service{sameIP, samePort} {
		rival.ObjectMeta = metav1.ObjectMeta{Name: "rival"}
		if _, err := services.Create(bounded(t), rival, metav1.CreateOptions{}); err == nil || !strings.Contains(err.Error(), "already allocated") {
			t.Errorf("asking for what the other server gave a Service: %v", err)
		}
	}
}
