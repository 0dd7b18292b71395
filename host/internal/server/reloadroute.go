package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// ReloadPath takes a POST, with a ReloadRequest or no body, and answers with a Reloaded. It is
// authorized like any other non-resource path.
const ReloadPath = chain.ReloadPath

const maxReloadRequestBytes = 1 << 20

// ReloadRequest is what the caller takes to be among the server's flags. It sets nothing: it lets
// the server refuse a caller who expects it to apply settings that it will not read.
type ReloadRequest struct {
	// File is the absolute path given as --config.
	File string   `json:"file,omitempty"`
	Sets []string `json:"sets,omitempty"`
}

func (h *host) serveReload(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		respond.Error(w, r, routingError(http.StatusMethodNotAllowed, ""))
		return
	}
	var request ReloadRequest
	decoder := json.NewDecoder(io.LimitReader(r.Body, maxReloadRequestBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		respond.Error(w, r, apierrors.NewBadRequest("a reload reads the server's own settings, and needs no body: "+err.Error()))
		return
	}
	var reloaded *Reloaded
	err := h.checkExpectations(request)
	if err == nil {
		reloaded, err = h.reload()
	}
	switch {
	case errors.Is(err, errStopping):
		respond.Error(w, r, apierrors.NewServiceUnavailable(err.Error()))
	case err != nil:
		respond.Error(w, r, &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid, Message: err.Error(),
		}})
	default:
		writeJSON(w, r, reloaded)
	}
}

func (h *host) checkExpectations(request ReloadRequest) error {
	const because = "a reload reads only the file, variables and flags that the server was started with"
	if request.File != "" && !sameFile(request.File, h.sources.File) {
		return fmt.Errorf("--config %s is not the server's config file: %s", request.File, because)
	}
	for _, set := range request.Sets {
		if key, _, _ := strings.Cut(set, "="); key != "dataDir" && !slices.Contains(h.sources.Sets, set) {
			return fmt.Errorf("--set %s is not among the server's flags: %s", key, because)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
