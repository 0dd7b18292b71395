package chain

import (
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

func authorize(authz authorizer.UnconditionalAuthorizer, audited bool, observer Observer, logger hclog.Logger) Stage {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			start := time.Now()
			asked, err := filters.GetAuthorizerAttributes(r.Context())
			if err != nil {
				internalError(w, r, err)
				return
			}
			decision, reason, err := authz.Authorize(r.Context(), asked)
			took := time.Since(start)
			if audited {
				annotateDecision(r.Context(), decision, reason, err)
			}
			switch {
			// One authorizer's error does not undo another's permission.
			case decision == authorizer.DecisionAllow:
				observer.Authorized("allowed", took)
				next.ServeHTTP(w, r)
				return
			case err != nil:
				observer.Authorized("error", took)
				logger.Error("cannot authorize a request", "path", r.URL.EscapedPath(), "error", err)
				internalError(w, r, err)
				return
			case decision == authorizer.DecisionDeny:
				observer.Authorized("denied", took)
			default:
				observer.Authorized("no-opinion", took)
			}
			forbid(w, r, respond.Forbidden(asked, reason))
		})
	}
}

func forbid(w http.ResponseWriter, r *http.Request, refusal error) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	respond.Error(w, r, refusal)
}
