package priority

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	api "k8s.io/api/flowcontrol/v1"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol/flowcontroltest"
)

var signedIn = []string{"system:authenticated"}

// builtIn has the built-in objects, with levels that can't borrow.
func builtIn(seats int, more ...*api.FlowSchema) *Controller {
	var levels []*api.PriorityLevelConfiguration
	for _, level := range slices.Concat(
		bootstrap.MandatoryPriorityLevelConfigurations, bootstrap.SuggestedPriorityLevelConfigurations,
	) {
		level = level.DeepCopy()
		if level.Spec.Limited != nil {
			level.Spec.Limited.BorrowingLimitPercent = new(int32(0))
		}
		levels = append(levels, level)
	}
	c := New(seats, prometheus.NewRegistry())
	c.Configure(slices.Concat(more, bootstrap.MandatoryFlowSchemas, bootstrap.SuggestedFlowSchemas), levels)
	return c
}

func TestContract(t *testing.T) {
	// Of 245 shares, global-default has 20 and queues, and catch-all has 5 and refuses.
	for seats, groups := range map[int][]string{8: signedIn, 2: nil} {
		flowcontroltest.Run(t, flowcontroltest.Subject{
			New:     func(*testing.T) flowcontrol.Controller { return builtIn(98) },
			Request: flowcontrol.Request{User: "alice", Groups: groups, Verb: "get", Path: "/version"},
			Seats:   seats,
		})
	}
}

func TestClassification(t *testing.T) {
	schema := func(name, level string, precedence int32, paths ...string) *api.FlowSchema {
		rules := []api.PolicyRulesWithSubjects{{
			Subjects:         []api.Subject{{User: &api.UserSubject{Name: "*"}}},
			NonResourceRules: []api.NonResourcePolicyRule{{Verbs: []string{"get"}, NonResourceURLs: paths}},
			ResourceRules: []api.ResourcePolicyRule{{
				Verbs: []string{"*"}, APIGroups: []string{name},
				Resources: []string{"things/status"}, Namespaces: []string{"*"},
			}},
		}}
		s := &api.FlowSchema{Spec: api.FlowSchemaSpec{MatchingPrecedence: precedence, Rules: rules}}
		s.Name, s.Spec.PriorityLevelConfiguration.Name = name, level
		return s
	}
	c := builtIn(600, schema("b", "system", 5, "/tie", "/b/*"), schema("a", "system", 5, "/tie"),
		schema("dangling", "none", 2, "*"))
	type request = flowcontrol.Request
	const account = "system:serviceaccount:"
	for _, test := range []struct {
		want string
		request
	}{
		{"exempt", request{Groups: []string{"system:masters"}, Verb: "get", Path: "/tie"}},
		{"a", request{Verb: "get", Path: "/tie"}},
		{"b", request{Verb: "get", Path: "/b/c/d"}},
		{"catch-all", request{Verb: "get", Path: "/bc"}},
		{"catch-all", request{Verb: "post", Path: "/tie"}},
		{"b", request{Verb: "patch", APIGroup: "b", Resource: "things", Subresource: "status", Namespace: "n"}},
		{"catch-all", request{Verb: "patch", APIGroup: "b", Resource: "things", Subresource: "status"}},
		{"catch-all", request{Verb: "patch", APIGroup: "b", Resource: "things", Namespace: "n"}},
		{"probes", request{Groups: signedIn, Verb: "get", Path: "/readyz"}},
		{"global-default", request{Groups: signedIn, Verb: "list", Resource: "pods"}},
		{"system-node-high", request{
			Groups: []string{"system:nodes"}, Verb: "patch", Resource: "nodes", Subresource: "status",
		}},
		{"kube-system-service-accounts", request{User: account + "kube-system:x", Verb: "list", Resource: "pods"}},
		{"service-accounts", request{
			User: account + "kube-system2:x", Groups: []string{"system:serviceaccounts"},
			Verb: "list", Resource: "pods",
		}},
	} {
		if got := c.classify(&test.request).schema.Name; got != test.want {
			t.Errorf("%+v matched %s, want %s", test.request, got, test.want)
		}
	}
}

func TestWidth(t *testing.T) {
	c := builtIn(600)
	for _, test := range []struct {
		level string
		bytes int64
		want  int
	}{
		{"workload-low", 0, 1}, {"workload-low", 100_001, 2}, {"workload-low", 1 << 40, 10},
		{"global-default", 1 << 40, 8}, {"catch-all", 1 << 40, 2},
	} {
		if got := width(test.bytes, c.scheduler.Level(test.level)); got != test.want {
			t.Errorf("%+v: %d seats", test, got)
		}
	}
}

func TestAWaitEndsAQuarterIntoTheTimeoutEvenAfterAReplacement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := builtIn(1), time.Now()
		request := flowcontrol.Request{
			User: "a,\nb", Groups: signedIn, Verb: "get", Path: "/",
			Received: began.Add(-4 * time.Second), Timeout: 40 * time.Second,
		}
		c.Resume(request)
		decisions := make(chan flowcontrol.Decision, 1)
		c.Ask(request, func(d flowcontrol.Decision) { decisions <- d })
		page, _ := c.Dump("dump_requests", url.Values{"includeRequestDetails": {"1"}})
		if text := string(page); strings.Count(text, "\n") != 3 || !strings.Contains(text, `"a,\nb"`) {
			t.Errorf("the dump is\n%s", text)
		}
		if d := <-decisions; d.Admit || len(d.Headers) != 2 || time.Since(began) != 6*time.Second {
			t.Errorf("%+v after %s", d, time.Since(began))
		}
	})
}

func TestRetryAfterFollowsThePressure(t *testing.T) {
	var p pressure
	var advised []time.Duration
	now := time.Unix(0, 0)
	for range 1000 {
		now = now.Add(100 * time.Millisecond)
		advised = append(advised, p.refuse(now)/time.Second)
	}
	advised = append(advised, p.refuse(now.Add(2*time.Minute))/time.Second)
	if got := slices.Compact(advised); !slices.Equal(got, []time.Duration{1, 2, 4, 8, 16, 32, 1}) {
		t.Errorf("Retry-After went %d", got)
	}
}
