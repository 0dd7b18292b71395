package routes

import (
	"context"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/space"
)

// CompactPath takes a POST, and answers with a Compacted. Beside the path, its caller must be
// allowed every verb on every resource, since it takes the history of them all and can hold up every write.
const CompactPath = chain.CompactPath

// Compacted is what a compaction did, and to which store.
type Compacted struct {
	space.Compacted
	Store datadir.Backend `json:"store"`
}

func (p *Parts) serveCompact(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		respond.Error(w, r, respond.NoRoute(http.StatusMethodNotAllowed))
		return
	}
	if err := p.authorizeOnEverything(r.Context(), "*"); err != nil {
		respond.Error(w, r, err)
		return
	}
	compacted, err := p.Space.Compact(r.Context())
	switch {
	case errors.Is(err, space.ErrHeld):
		respond.Error(w, r, &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusConflict, Reason: metav1.StatusReasonConflict,
			Message: err.Error(),
		}})
	case err != nil:
		respond.Error(w, r, err)
	default:
		p.Logger.Info("compacted the store on request", "revision", compacted.Revision)
		writeJSON(w, r, Compacted{Compacted: compacted, Store: p.Plugins.Store().Backend})
	}
}

// authorizeOnEverything fails unless the request's user may use verb on every resource in the cluster.
func (p *Parts) authorizeOnEverything(ctx context.Context, verb string) error {
	user, _ := request.UserFrom(ctx)
	asked := authorizer.AttributesRecord{
		User: user, Verb: verb, APIGroup: "*", APIVersion: "*", Resource: "*", ResourceRequest: true,
	}
	decision, reason, err := p.Auth.Authorizer.Authorize(ctx, asked)
	switch {
	case decision == authorizer.DecisionAllow:
		return nil
	case err != nil:
		return apierrors.NewInternalError(err)
	}
	return respond.Forbidden(asked, reason)
}
