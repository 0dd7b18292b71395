package e2e

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

var crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

func crdsOf(server harness.Endpoint) dynamic.ResourceInterface {
	return server.Dynamic(harness.Admin).Resource(crdResource)
}

func customOf(server harness.Endpoint, version, plural string) dynamic.NamespaceableResourceInterface {
	return server.Dynamic(harness.Admin).Resource(schema.GroupVersionResource{Group: "example.com", Version: version, Resource: plural})
}

func fromYAML(format string, values ...any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, values...), object); err != nil {
		panic(err)
	}
	return object
}

func plainCRD(plural, kind string) *unstructured.Unstructured {
	return fromYAML(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.example.com},
  spec: {group: example.com, scope: Cluster, names: {plural: %[1]s, kind: %s}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {shade: {type: string, default: old}}}}}]}}`, plural, kind)
}

func plainObject(kind, name string) *unstructured.Unstructured {
	return fromYAML("{apiVersion: example.com/v1, kind: %s, metadata: {name: %s}}", kind, name)
}

func mustCreate(t *testing.T, client dynamic.ResourceInterface, object *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	created, err := client.Create(bounded(t), object, metav1.CreateOptions{})
	check(t, err)
	return created
}

func awaitGone(t *testing.T, client dynamic.ResourceInterface, name string) {
	t.Helper()
	eventually(t, name+" is gone", func() bool {
		_, err := client.Get(t.Context(), name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func nextCustomEvent(t *testing.T, events watch.Interface, want watch.EventType) *unstructured.Unstructured {
	t.Helper()
	event := <-events.ResultChan()
	if event.Type != want {
		t.Fatalf("got the event %q %v, want %s", event.Type, event.Object, want)
	}
	return event.Object.(*unstructured.Unstructured)
}

func TestTheDocumentedCRDWorksWithKubectl_Slow(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/operate/custom-resources.md")
	check(t, err)
	example := regexp.MustCompile("(?s)```yaml\n(apiVersion: apiextensions.*?)```").FindSubmatch(page)
	server := harness.StartBulkhead(t, harness.Options{})
	run := func(steps ...kubectl) {
		for _, step := range steps {
			command := server.Kubectl(strings.Fields(step.args)...)
			command.Stdin = step.stdin
			result, err := command.Run()
			check(t, err)
			if output := result.Stdout + result.Stderr; result.ExitCode != step.exit || !regexp.MustCompile(step.want).MatchString(output) {
				t.Fatalf("kubectl %s: exit %d, want %d with %#q:\n%s", step.args, result.ExitCode, step.exit, step.want, output)
			}
		}
	}
	run(kubectl{args: "apply -f -", stdin: string(example[1]), want: "created"},
		kubectl{args: "apply -f -", stdin: "{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}, spec: {}}", want: "created"},
		kubectl{args: "explain widgets.spec", want: "The colour of the widget"},
		kubectl{args: "wait --for=create apiservice/v1.example.com", want: "condition met"},
		kubectl{args: "get --raw /metrics", want: `apiserver_request_total\{code="201",.*group="example.com",resource="widgets"`})

	response, err := server.Client(harness.Admin).CoreV1().RESTClient().Post().AbsPath("/apis/example.com/v1/namespaces/default/widgets").
		SetHeader("Content-Type", "application/vnd.kubernetes.protobuf").Body([]byte("k8s\x00\x0a\x00")).DoRaw(bounded(t))
	if !apierrors.IsBadRequest(err) {
		t.Errorf("a protobuf body gave %v, want 400: %s", err, response)
	}

	check(t, server.Stop())
	check(t, server.Start())
	run(kubectl{args: "get widgets", want: `one +grey`})

	check(t, server.Stop())
	server.Options.Set = append(server.Options.Set, "delegates=[aggregator, builtin]")
	check(t, server.Start())
	run(kubectl{args: "get --raw /apis/example.com/v1", exit: 1, want: "NotFound"},
		kubectl{args: "delete crd widgets.example.com", want: "deleted"})
}

func TestEditingACRDKeepsItsWatchesWhole(t *testing.T) {
	t.Parallel()
	ctx, server := bounded(t), harness.StartBulkhead(t, harness.Options{}).Endpoint
	mustCreate(t, crdsOf(server), plainCRD("widgets", "Widget"))
	widgets := customOf(server, "v1", "widgets")
	events, err := widgets.Watch(ctx, metav1.ListOptions{})
	check(t, err)
	defer events.Stop()

	// The default is not stored, so what an object shows tells which schema it was rendered under.
	const rounds = 20
	for i := range rounds {
		field := fmt.Sprint("added", i)
		mustCreate(t, widgets, plainObject("Widget", fmt.Sprint("before-", i)))
		_, err := widgets.Get(ctx, "before-0", metav1.GetOptions{})
		check(t, err)
		edit := `[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/` + field + `", "value": {"type": "string", "default": "new"}}]`
		_, err = crdsOf(server).Patch(ctx, "widgets.example.com", types.JSONPatchType, []byte(edit), metav1.PatchOptions{})
		check(t, err)
		if first, err := widgets.Get(ctx, "before-0", metav1.GetOptions{}); err != nil || first.Object[field] != "new" {
			t.Fatalf("after edit %d a get gave %v, %v", i, first, err)
		}
		check(t, widgets.Delete(ctx, mustCreate(t, widgets, plainObject("Widget", "after")).GetName(), metav1.DeleteOptions{}))

		if got := nextCustomEvent(t, events, watch.Added).GetName(); got != fmt.Sprint("before-", i) {
			t.Fatalf("round %d began with %s", i, got)
		}
		if added := nextCustomEvent(t, events, watch.Added); added.GetName() != "after" || added.Object[field] != "new" {
			t.Fatalf("after edit %d the watch gave %v", i, added)
		}
		nextCustomEvent(t, events, watch.Deleted)
	}

	check(t, crdsOf(server).Delete(ctx, "widgets.example.com", metav1.DeleteOptions{}))
	for range rounds {
		nextCustomEvent(t, events, watch.Deleted)
	}
	if event, open := <-events.ResultChan(); open || ctx.Err() != nil {
		t.Errorf("the watch outlived its definition: %v", event)
	}
}

func TestHostsThatShareAStoreAgreeOnCRDs_Slow(t *testing.T) {
	t.Parallel()
	etcd := harness.StartEtcd(t)
	elder := startOnEtcd(t, etcd)
	hosts := []harness.Endpoint{elder.Endpoint, startBeside(t, elder).Endpoint}
	raw, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}})
	check(t, err)
	defer func() { _ = raw.Close() }()

	t.Run("one of two rivals gets a name", func(t *testing.T) {
		for round := range 10 {
			var creates errgroup.Group
			for i, host := range hosts {
				creates.Go(func() error {
					_, err := crdsOf(host).Create(bounded(t), plainCRD(fmt.Sprintf("rivals%dx%d", round, i), fmt.Sprint("Prize", round)), metav1.CreateOptions{})
					return err
				})
			}
			check(t, creates.Wait())
			var served []bool
			for i := range hosts {
				_, err := customOf(hosts[1-i], "v1", fmt.Sprintf("rivals%dx%d", round, i)).List(bounded(t), metav1.ListOptions{})
				if served = append(served, err == nil); err != nil && !apierrors.IsNotFound(err) {
					t.Fatal(err)
				}
			}
			if served[0] == served[1] {
				t.Fatalf("round %d: served: %v", round, served)
			}
		}
	})

	t.Run("a deletion strands no object", func(t *testing.T) {
		for round := range 8 {
			ctx := bounded(t)
			mustCreate(t, crdsOf(hosts[round%2]), plainCRD("widgets", "Widget"))
			mustCreate(t, customOf(hosts[1-round%2], "v1", "widgets"), plainObject("Widget", "first"))
			var writers errgroup.Group
			for i, host := range slices.Repeat(hosts, 3) {
				writers.Go(func() error { return createUntilRefused(ctx, customOf(host, "v1", "widgets"), i) })
			}
			check(t, crdsOf(hosts[0]).Delete(ctx, "widgets.example.com", metav1.DeleteOptions{}))
			check(t, writers.Wait())
			awaitGone(t, crdsOf(hosts[0]), "widgets.example.com")
			left, err := raw.Get(ctx, "/registry/example.com/widgets/", clientv3.WithPrefix(), clientv3.WithKeysOnly())
			if err != nil || len(left.Kvs) > 0 {
				t.Fatalf("round %d left %v, %v", round, left, err)
			}
		}
	})
}

func createUntilRefused(ctx context.Context, widgets dynamic.ResourceInterface, writer int) error {
	for i := range 5000 {
		_, err := widgets.Create(ctx, plainObject("Widget", fmt.Sprintf("w%d-%d", writer, i)), metav1.CreateOptions{})
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return fmt.Errorf("writer %d was never refused", writer)
}

func TestAdmissionPoliciesSeeCustomResources(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{}).Endpoint
	mustCreate(t, crdsOf(server), plainCRD("limits", "Limit"))
	mustCreate(t, customOf(server, "v1", "limits"), plainObject("Limit", "forbidden"))
	crd := plainCRD("widgets", "Widget")
	spec := crd.Object["spec"].(map[string]any)
	v1 := spec["versions"].([]any)[0].(map[string]any)
	spec["versions"] = []any{v1, map[string]any{"name": "v2", "served": true, "storage": false, "schema": v1["schema"]}}
	mustCreate(t, crdsOf(server), crd)

	// The policy names v2 only, and takes its parameter from another custom kind.
	policies := schema.GroupVersion{Group: "admissionregistration.k8s.io", Version: "v1"}
	mustCreate(t, server.Dynamic(harness.Admin).Resource(policies.WithResource("validatingadmissionpolicies")), fromYAML(`{
  apiVersion: %s, kind: ValidatingAdmissionPolicy, metadata: {name: p}, spec: {paramKind: {apiVersion: example.com/v1, kind: Limit},
  matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v2], operations: [CREATE], resources: [widgets]}]},
  validations: [{expression: "false", messageExpression: "object.apiVersion + ' is ' + params.metadata.name"}]}}`, policies))
	mustCreate(t, server.Dynamic(harness.Admin).Resource(policies.WithResource("validatingadmissionpolicybindings")), fromYAML(`{
  apiVersion: %s, kind: ValidatingAdmissionPolicyBinding, metadata: {name: p},
  spec: {policyName: p, validationActions: [Deny], paramRef: {name: forbidden, parameterNotFoundAction: Deny}}}`, policies))
	eventually(t, "the policy refuses a v1 object as v2", func() bool {
		_, err := customOf(server, "v1", "widgets").Create(t.Context(), plainObject("Widget", "one"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), "example.com/v2 is forbidden")
	})
}
