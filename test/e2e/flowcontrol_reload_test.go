package e2e

import (
	"net/http"
	"os/exec"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const twoWrites = "plugins: {flowcontrol: {config: {policy: max-in-flight, maxMutatingRequestsInFlight: 2}}}"

// awaitWrites waits until the max-in-flight policy counts so many.
func (f flowServer) awaitWrites(count float64) {
	f.t.Helper()
	eventually(f.t, "the writes are counted", func() bool { return f.metric("bulkhead_flowcontrol_inflight_requests", "mutating") == count })
}

func TestSeatsCarryOverAReloadAndAChangeOfPolicy(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	f := flowServer{r.Endpoint, t}
	first, second := f.begin(harness.Alice, ""), f.begin(harness.Alice, "")
	eventually(t, "both run", func() bool {
		return f.metric("apiserver_flowcontrol_current_executing_requests", "global-default") == 2
	})

	wantContains(t, r.reload(twoWrites), "replaced plugin flowcontrol")
	f.wantFinish(f.begin(harness.Bob, ""), http.StatusTooManyRequests)
	r.upgrade("flowcontrol")
	wantContains(t, r.reload(twoWrites), "replaced plugin flowcontrol")
	code, header, body := exchange(t, r.Config(harness.Bob), "DELETE", "/api/v1/namespaces/none")
	if code != http.StatusTooManyRequests || header.Get("Retry-After") != "1" || body != "Too many requests, please try again later.\n" {
		t.Errorf("beside two old requests, a third got %d %v %q", code, header, body)
	}
	r.wantCode(harness.Bob, "GET", "/version", http.StatusOK)
	f.wantFinish(f.begin(harness.Admin, ""), http.StatusCreated)

	f.wantFinish(first, http.StatusCreated)
	f.wantFinish(f.begin(harness.Bob, ""), http.StatusCreated)
	f.wantFinish(second, http.StatusCreated)
	if mark := f.metric("bulkhead_flowcontrol_inflight_high_water_mark", "mutating"); mark != 2 {
		t.Errorf("the high-water mark is %v", mark)
	}
}

func TestQueuedRequestsCarryOverInOrder(t *testing.T) {
	t.Parallel()
	const longTimeout = "requestTimeout: 4m\n" // The queue's wait is a quarter of it.
	r := startReloadable(t, longTimeout)
	f := flowServer{r.Endpoint, t}
	f.confine(0, oneQueue)
	var writes []*slowWrite
	for queued := range 4 {
		writes = append(writes, f.begin(harness.Alice, ""))
		f.awaitTight(1, float64(queued))
	}
	wantContains(t, r.reload(longTimeout+"plugins: {flowcontrol: {config: {maxRequestsInFlight: 300}}}"), "replaced plugin flowcontrol")
	f.awaitTight(1, 3)
	f.wantFinish(writes[0], http.StatusCreated)
	kill(t, r.plugins()["flowcontrol"].PID)
	f.awaitTight(1, 2)
	f.wantFinish(writes[1], http.StatusCreated)

	// With the plugin gone, nothing is left for the last one to wait for.
	wantContains(t, r.reload("plugins: {flowcontrol: {enabled: false}}"), "stopped plugin flowcontrol")
	f.wantFinish(writes[3], http.StatusCreated)
	f.wantFinish(writes[2], http.StatusCreated)
}

func TestTheExamplePluginJoinsTheChain_Slow(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", r.path("bulkhead-ratelimit"))
	build.Dir = "../../examples/ratelimit"
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the example: %v\n%s", err, output)
	}
	const limiter = "plugins: {limiter: {use: ratelimit, config: {perSecond: 0.001, burst: 2}}}\n"
	r.rejects(limiter+"chain: [request-info, limiter, authenticate, authorize]", `"authenticate" must come before "limiter"`)
	wantContains(t, r.reload(limiter+"chain: [request-info, authenticate, limiter, flowcontrol, authorize]"), "started plugin limiter")

	r.wantCode(harness.Alice, "GET", "/version", http.StatusOK)
	r.wantCode(harness.Alice, "GET", "/version", http.StatusOK)
	code, header, body := exchange(t, r.Config(harness.Alice), "GET", "/version")
	if code != http.StatusTooManyRequests || len(header.Get("Retry-After")) < 3 || body != "You are over your rate limit.\n" {
		t.Errorf("over the limit: %d %v %q", code, header, body)
	}
	if code, header, _ := exchange(t, r.Config(harness.Bob), "GET", "/version"); code != http.StatusOK || header.Get("X-Kubernetes-PF-FlowSchema-UID") == "" {
		t.Errorf("another user, through both stages: %d %v", code, header)
	}
	r.wantCode(harness.Admin, "GET", "/debug/api_priority_and_fairness/dump_queues", http.StatusOK)

	wantContains(t, r.reload(""), "stopped plugin limiter")
	r.wantCode(harness.Alice, "GET", "/version", http.StatusOK)
}
