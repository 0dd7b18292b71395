package routes

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/apiserver/pkg/authorization/authorizer"
)

func TestOnlyTheStatusIsOpenToWhoeverHasEveryPath(t *testing.T) {
	type verdict = authorizer.Decision
	allowIf := func(holds bool) verdict {
		if holds {
			return authorizer.DecisionAllow
		}
		return authorizer.DecisionNoOpinion
	}
	for _, route := range (router{Parts: &Parts{}}).ownRoutes() {
		route.serve = func(http.ResponseWriter, *http.Request) {}
		ask := func(failure error, decide func(authorizer.Attributes) verdict) int {
			authz := func(_ context.Context, asked authorizer.Attributes) (verdict, string, error) {
				return decide(asked), "", failure
			}
			answer := httptest.NewRecorder()
			route.guardedBy(authorizer.AuthorizerFunc(authz)).
				ServeHTTP(answer, httptest.NewRequest(route.method, route.path, nil))
			return answer.Code
		}
		all := func(authorizer.Attributes) verdict { return authorizer.DecisionAllow }
		paths := func(asked authorizer.Attributes) verdict { return allowIf(!asked.IsResourceRequest()) }
		noSecrets := func(asked authorizer.Attributes) verdict { return allowIf(asked.GetResource() != "secrets") }
		down := errors.New("a webhook is down")

		if code := ask(down, all); code != http.StatusOK {
			t.Errorf("%s with every right: %d", route.path, code)
		}
		if route.path == StatusPath {
			continue
		}
		if code := ask(nil, paths); code != http.StatusForbidden {
			t.Errorf("%s with every path: %d", route.path, code)
		}
		if code := ask(down, paths); code != http.StatusInternalServerError {
			t.Errorf("%s while an authorizer fails: %d", route.path, code)
		}
		if route.path == BackupPath && ask(nil, noSecrets) != http.StatusForbidden {
			t.Error("a user who may list all but Secrets got a backup")
		}
	}
}
