package e2e

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// flowServer drives the flow control of Bulkhead or of the reference.
type flowServer struct {
	harness.Endpoint
	t *testing.T
}

// slowWrite is a request that keeps its seat for as long as its body is unfinished.
type slowWrite struct {
	body   *io.PipeWriter
	cancel context.CancelFunc
	// answer gets the response with its body closed, or an empty one if the request failed.
	answer chan http.Response
}

// begin sends the one write that any user may make.
func (f flowServer) begin(user harness.User, query string) *slowWrite {
	f.t.Helper()
	client, err := rest.HTTPClientFor(f.Config(user))
	check(f.t, err)
	ctx, cancel := context.WithCancel(bounded(f.t))
	body, writer := io.Pipe()
	context.AfterFunc(ctx, func() { _ = writer.CloseWithError(ctx.Err()) })
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.URL+"/apis/authentication.k8s.io/v1/selfsubjectreviews"+query, body)
	check(f.t, err)
	request.Header.Set("Content-Type", "application/json")
	w := &slowWrite{body: writer, cancel: cancel, answer: make(chan http.Response, 1)}
	go func() {
		response, err := client.Do(request)
		if err != nil {
			w.answer <- http.Response{}
			return
		}
		_ = response.Body.Close()
		w.answer <- *response
	}()
	return w
}

func (w *slowWrite) finish() int {
	_, _ = io.WriteString(w.body, "{}") // A refused request has stopped reading.
	_ = w.body.Close()
	return (<-w.answer).StatusCode
}

func (f flowServer) wantFinish(w *slowWrite, want int) {
	f.t.Helper()
	if code := w.finish(); code != want {
		f.t.Fatalf("a write got %d, want %d", code, want)
	}
}

// metric sums the series of that name whose labels have the given text.
func (f flowServer) metric(name, labels string) (sum float64) {
	f.t.Helper()
	_, _, page := exchange(f.t, f.Config(harness.Admin), "GET", "/metrics")
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, name+"{") && strings.Contains(line, labels) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			check(f.t, err)
			sum += value
		}
	}
	return sum
}

const inTight = `priority_level="tight"`

// awaitTight waits until the level that confine made has so many requests.
func (f flowServer) awaitTight(running, queued float64) {
	f.t.Helper()
	eventually(f.t, "the level has the requests", func() bool {
		return f.metric("apiserver_flowcontrol_current_executing_requests", inTight) == running &&
			f.metric("apiserver_flowcontrol_current_inqueue_requests", inTight) == queued
	})
}

// confine puts Alice and Bob in a level that can't borrow. Of 600 seats, 0 shares let one request
// run at a time, and 1 share lets three. With no queuing the level refuses the rest.
func (f flowServer) confine(shares int32, queuing *flowcontrolv1.QueuingConfiguration) {
	f.t.Helper()
	client, ctx := f.Client(harness.Admin).FlowcontrolV1(), bounded(f.t)
	response := flowcontrolv1.LimitResponse{Type: "Queue", Queuing: queuing}
	if queuing == nil {
		response.Type = "Reject"
	}
	_, err := client.PriorityLevelConfigurations().Create(ctx, &flowcontrolv1.PriorityLevelConfiguration{
		ObjectMeta: named("tight"),
		Spec: flowcontrolv1.PriorityLevelConfigurationSpec{Type: "Limited", Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
			NominalConcurrencyShares: &shares, BorrowingLimitPercent: new(int32(0)), LimitResponse: response,
		}},
	}, metav1.CreateOptions{})
	check(f.t, err)
	all := []string{"*"}
	schema, err := client.FlowSchemas().Create(ctx, &flowcontrolv1.FlowSchema{ObjectMeta: named("developers"), Spec: flowcontrolv1.FlowSchemaSpec{
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: "tight"},
		DistinguisherMethod:        &flowcontrolv1.FlowDistinguisherMethod{Type: "ByUser"},
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects:         []flowcontrolv1.Subject{{Kind: "Group", Group: &flowcontrolv1.GroupSubject{Name: "developers"}}},
			ResourceRules:    []flowcontrolv1.ResourcePolicyRule{{Verbs: all, APIGroups: all, Resources: all, ClusterScope: true, Namespaces: all}},
			NonResourceRules: []flowcontrolv1.NonResourcePolicyRule{{Verbs: all, NonResourceURLs: all}},
		}},
	}}, metav1.CreateOptions{})
	check(f.t, err)
	eventually(f.t, "the schema is in force", func() bool {
		_, header, _ := exchange(f.t, f.Config(harness.Alice), "GET", "/version")
		return header.Get(flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID) == string(schema.UID)
	})
}
