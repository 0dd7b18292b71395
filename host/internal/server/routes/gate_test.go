package routes

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/authorization/authorizer"
)

func TestGateThatStaysShutAsksForARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer := httptest.NewRecorder()
		NewGate(nil).Before(http.NotFoundHandler()).ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/api/v1/namespaces", nil))
		if answer.Code != http.StatusServiceUnavailable || answer.Header().Get("Retry-After") != "1" {
			t.Errorf("got %d %v, want 503 with Retry-After", answer.Code, answer.Header())
		}
	})
}

func TestHealthzIsAnsweredAsTheGateOpensOrSoonAnyway(t *testing.T) {
	for opensAfter, want := range map[time.Duration]time.Duration{time.Millisecond: time.Millisecond, time.Hour: healthzTimeout} {
		synctest.Test(t, func(t *testing.T) {
			g, answer, began := NewGate(nil), httptest.NewRecorder(), time.Now()
			defer time.AfterFunc(opensAfter, g.Open).Stop()
			g.Before(http.NotFoundHandler()).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/healthz", nil))
			if answer.Code != http.StatusNotFound || time.Since(began) != want {
				t.Errorf("got %d after %s, want the next handler's answer after %s", answer.Code, time.Since(began), want)
			}
		})
	}
}

func TestStandInGrantsOnlyHealthAndOnlyDuringTheStart(t *testing.T) {
	for _, c := range []struct {
		open             bool
		verb, path       string
		configured, want authorizer.Decision
	}{
		{false, "get", "/readyz", authorizer.DecisionNoOpinion, authorizer.DecisionAllow},
		{false, "get", "/readyz", authorizer.DecisionDeny, authorizer.DecisionDeny},
		{false, "post", "/readyz", authorizer.DecisionNoOpinion, authorizer.DecisionNoOpinion},
		{false, "get", "/readyz/etcd", authorizer.DecisionNoOpinion, authorizer.DecisionNoOpinion},
		{false, "get", StatusPath, authorizer.DecisionNoOpinion, authorizer.DecisionNoOpinion},
		{true, "get", "/readyz", authorizer.DecisionNoOpinion, authorizer.DecisionNoOpinion},
	} {
		g := NewGate(nil)
		if c.open {
			g.Open()
		}
		configured := authorizer.AuthorizerFunc(func(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
			return c.configured, "", nil
		})
		got, _, err := g.standInForRBAC(configured).Authorize(t.Context(), authorizer.AttributesRecord{Verb: c.verb, Path: c.path})
		if err != nil || got != c.want {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
