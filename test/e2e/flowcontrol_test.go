package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

var oneQueue = &flowcontrolv1.QueuingConfiguration{Queues: 1, HandSize: 1, QueueLengthLimit: 5}

// A transcript can't keep one request running while it sends another, so this asks both servers.
func TestARefusalIsTheReferences_Slow(t *testing.T) {
	t.Parallel()
	refusal := func(server harness.Endpoint) string {
		f := flowServer{server, t}
		f.confine(0, nil)
		f.awaitTight(0, 0)
		held := f.begin(harness.Alice, "")
		f.awaitTight(1, 0)
		code, header, body := exchange(t, f.Config(harness.Bob), "GET", "/version")
		f.wantFinish(held, http.StatusCreated)
		for _, name := range []string{"Date", "Audit-Id", flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID, flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID} {
			header.Set(name, fmt.Sprint(len(header.Get(name))))
		}
		return fmt.Sprint(code, header, body, f.metric("apiserver_flowcontrol_rejected_requests_total", inTight+`,reason="concurrency-limit"`))
	}
	got, want := refusal(harness.StartBulkhead(t, harness.Options{}).Endpoint), refusal(harness.StartReference(t, harness.ReferenceOptions{}).Endpoint)
	if got != want || !strings.HasPrefix(got, "429") {
		t.Errorf("the refusal is\n%s\nand the reference's is\n%s", got, want)
	}
}

func TestOneUsersFloodLeavesAnotherServed_Slow(t *testing.T) {
	f := flowServer{harness.StartBulkhead(t, harness.Options{}).Endpoint, t}
	f.confine(1, &flowcontrolv1.QueuingConfiguration{Queues: 64, HandSize: 4, QueueLengthLimit: 10})
	var flood []*slowWrite
	for range 3 + 40 + 7 {
		flood = append(flood, f.begin(harness.Alice, ""))
	}
	f.awaitTight(3, 40)
	eventually(t, "the rest of the flood is refused", func() bool {
		return f.metric("apiserver_flowcontrol_rejected_requests_total", inTight+`,reason="queue-full"`) == 7
	})
	_, _, dump := exchange(t, f.Config(harness.Admin), "GET", "/debug/api_priority_and_fairness/dump_requests?includeRequestDetails=1")
	if rows := strings.Count(dump, "selfsubjectreviews,"); rows < 43 {
		t.Errorf("the dump lacks requests:\n%s", dump)
	}

	// Alice's queues are full, and Bob's is not.
	bob := f.begin(harness.Bob, "")
	f.awaitTight(3, 41)
	for _, w := range flood {
		w.cancel()
	}
	f.wantFinish(bob, http.StatusCreated)
	f.awaitTight(0, 0)

	// Under a steady flood, Alice is refused and Bob never is.
	stop := make(chan struct{})
	var flooders sync.WaitGroup
	for range 80 {
		flooders.Go(func() {
			for range 2000 {
				select {
				case <-stop:
					return
				default:
					f.begin(harness.Alice, "").finish()
				}
			}
		})
	}
	defer flooders.Wait()
	defer close(stop)
	for served := 0; served < 50 || f.metric("apiserver_flowcontrol_rejected_requests_total", inTight) < 50; served++ {
		if code := f.begin(harness.Bob, "").finish(); code != http.StatusCreated || served > 2000 {
			t.Fatalf("Bob's request %d got %d", served, code)
		}
	}
}

func TestSeatsComeBackOnEveryPath(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{})
	f, ctx, admin := flowServer{server.Endpoint, t}, bounded(t), server.Client(harness.Admin)
	_, err := admin.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("alice"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "alice"}},
	}, metav1.CreateOptions{})
	check(t, err)
	f.confine(0, oneQueue)

	running := f.begin(harness.Alice, "")
	f.awaitTight(1, 0)
	f.wantFinish(f.begin(harness.Bob, "?timeout=2s"), http.StatusTooManyRequests)
	queued := f.begin(harness.Bob, "")
	f.awaitTight(1, 1)
	queued.cancel()
	f.awaitTight(1, 0)
	running.cancel()
	f.awaitTight(0, 0)
	if code := (<-f.begin(harness.Alice, "?timeout=500ms").answer).StatusCode; code != http.StatusGatewayTimeout {
		t.Errorf("an unfinished body got %d", code)
	}
	f.awaitTight(0, 0)

	for i := range 12 {
		large := &corev1.ConfigMap{ObjectMeta: named(fmt.Sprint("large-", i)), Data: map[string]string{"a": strings.Repeat("x", 1_000_000)}}
		_, err := admin.CoreV1().ConfigMaps(namespace).Create(ctx, large, metav1.CreateOptions{})
		check(t, err)
	}
	config := server.Config(harness.Alice)
	config.DisableCompression = true
	client, err := rest.HTTPClientFor(config)
	check(t, err)
	// None of these is ever read, and the first is never written to.
	for _, path := range []string{"secrets?watch=true", "configmaps", "configmaps?watch=true"} {
		response, err := client.Get(server.URL + "/api/v1/" + path)
		check(t, err)
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", path, response.Status)
		}
		f.wantFinish(f.begin(harness.Bob, ""), http.StatusCreated)
	}

	// Carol's level has room for wide requests. Her list is judged by the last one.
	_, _, _ = exchange(t, server.Config(harness.Admin), "GET", "/api/v1/configmaps")
	before := f.metric("apiserver_flowcontrol_work_estimated_seats_sum", "global-default")
	_, _, _ = exchange(t, server.Config(harness.Carol), "GET", "/api/v1/configmaps")
	if seats := f.metric("apiserver_flowcontrol_work_estimated_seats_sum", "global-default") - before; seats != 8 {
		t.Errorf("a large list took %v seats, want the level's most, 8", seats)
	}
}

func TestAFrozenFlowControlDegradesTheServer(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, twoWrites)
	f, pid := flowServer{r.Endpoint, t}, r.plugins()["flowcontrol"].PID
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(pid, syscall.SIGCONT) }()
	r.wantCode(harness.Anonymous, "GET", "/livez", http.StatusOK)
	held := []*slowWrite{f.begin(harness.Alice, ""), f.begin(harness.Alice, "")}
	f.wantFinish(f.begin(harness.Bob, ""), http.StatusCreated)

	_, _, report := exchange(t, r.Config(harness.Anonymous), "GET", "/readyz?verbose")
	wantContains(t, report, "degraded: plugin flowcontrol", "readyz check passed")
	var status string
	var asking sync.WaitGroup // Both wait a while for the frozen plugin's part.
	asking.Go(func() { _, _, status = exchange(t, r.Config(harness.Admin), "GET", "/bulkhead/v1/status") })
	degraded := f.metric("bulkhead_flowcontrol_degraded", "")
	asking.Wait()
	wantContains(t, status+r.Log()+fmt.Sprint("gauge ", degraded), `"state": "degraded"`, "flow control is degraded", "gauge 1")

	// The next process learns of the requests that were admitted meanwhile.
	kill(t, pid)
	f.awaitWrites(2)
	f.wantFinish(f.begin(harness.Bob, ""), http.StatusTooManyRequests)
	for _, w := range held {
		f.wantFinish(w, http.StatusCreated)
	}
	if f.metric("bulkhead_flowcontrol_degraded", "") != 0 {
		t.Error("the server is still degraded")
	}
}

func TestTheBuiltInObjectsAreKept(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	ctx, schemas := bounded(t), r.Client(harness.Admin).FlowcontrolV1().FlowSchemas()
	versions := func() (all []string) {
		list, err := schemas.List(ctx, metav1.ListOptions{})
		check(t, err)
		levels, err := r.Client(harness.Admin).FlowcontrolV1().PriorityLevelConfigurations().List(ctx, metav1.ListOptions{})
		check(t, err)
		for _, schema := range list.Items {
			all = append(all, schema.ResourceVersion)
		}
		for _, level := range levels.Items {
			all = append(all, level.ResourceVersion)
		}
		return all
	}
	before := versions()
	r.reload("plugins: {flowcontrol: {config: {maxRequestsInFlight: 401}}}")
	if after := versions(); len(before) == 0 || !slices.Equal(before, after) {
		t.Errorf("a new process changed the versions from %v to %v", before, after)
	}

	edit := func(name, autoUpdate string) {
		patch := `{"metadata": {"annotations": {"apf.kubernetes.io/autoupdate-spec": ` + autoUpdate + `}}, "spec": {"matchingPrecedence": 77}}`
		_, err := schemas.Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		check(t, err)
	}
	edit("global-default", `"true"`)
	edit("service-accounts", `"false"`)
	edit("system-nodes", "null")
	check(t, schemas.Delete(ctx, "catch-all", metav1.DeleteOptions{}))
	obsolete := &flowcontrolv1.FlowSchema{ObjectMeta: named("obsolete")}
	obsolete.Annotations, obsolete.Spec.PriorityLevelConfiguration.Name = map[string]string{flowcontrolv1.AutoUpdateAnnotationKey: "true"}, "system"
	_, err := schemas.Create(ctx, obsolete, metav1.CreateOptions{})
	check(t, err)
	r.reload("")
	for name, want := range map[string]string{"global-default": "9900 true", "service-accounts": "77 false", "system-nodes": "77 false", "catch-all": "10000 true", "obsolete": "0 "} {
		eventually(t, name+" is "+want, func() bool {
			schema, _ := schemas.Get(ctx, name, metav1.GetOptions{})
			return fmt.Sprint(schema.Spec.MatchingPrecedence, " ", schema.Annotations[flowcontrolv1.AutoUpdateAnnotationKey]) == want
		})
	}
}
