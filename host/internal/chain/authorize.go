package chain

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"

	"github.com/bulkhead-project/bulkhead/host/internal/respond"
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
			message := escapeMarkup(describeRefusal(asked))
			if reason != "" {
				message += ": " + reason
			}
			forbid(w, r, schema.GroupResource{Group: asked.GetAPIGroup(), Resource: asked.GetResource()}, asked.GetName(), message)
		})
	}
}

func describeRefusal(asked authorizer.Attributes) string {
	cannot := fmt.Sprintf("User %q cannot %s", asked.GetUser().GetName(), asked.GetVerb())
	if !asked.IsResourceRequest() {
		return fmt.Sprintf("%s path %q", cannot, asked.GetPath())
	}
	resource, scope := asked.GetResource(), "at the cluster scope"
	if asked.GetSubresource() != "" {
		resource += "/" + asked.GetSubresource()
	}
	if asked.GetNamespace() != "" {
		scope = fmt.Sprintf("in the namespace %q", asked.GetNamespace())
	}
	return fmt.Sprintf("%s resource %q in API group %q %s", cannot, resource, asked.GetAPIGroup(), scope)
}

func forbid(w http.ResponseWriter, r *http.Request, resource schema.GroupResource, name, message string) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	respond.Error(w, r, apierrors.NewForbidden(resource, name, errors.New(message)))
}
