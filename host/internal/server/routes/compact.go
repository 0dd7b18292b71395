package routes

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/space"
)

// CompactPath takes a POST, and answers with a Compacted. It takes the history of every
// resource, and can hold up every write.
const CompactPath = chain.CompactPath

// Compacted is what a compaction did, and to which store.
type Compacted struct {
	space.Compacted
	Store datadir.Backend `json:"store"`
}

func (p *Parts) serveCompact(w http.ResponseWriter, r *http.Request) {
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
