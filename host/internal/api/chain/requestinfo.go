package chain

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
)

const auditIDHeader = "Audit-Id"

func cacheControl(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-cache, private")
		next.ServeHTTP(w, r)
	})
}

// requestInfo puts in the context all that imported rules expect there: what the request asks
// for, when it came, its audit context and a place for warnings.
func requestInfo(next http.Handler) http.Handler {
	resolver := &request.RequestInfoFactory{
		APIPrefixes:          sets.NewString("api", "apis"),
		GrouplessAPIPrefixes: sets.NewString("api"),
	}
	next = filters.WithWarningRecorder(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := audit.WithAuditContext(request.WithReceivedTimestamp(r.Context(), time.Now()))
		id := types.UID(r.Header.Get(auditIDHeader))
		if id == "" {
			id = uuid.NewUUID()
		}
		audit.WithAuditID(ctx, id)
		w.Header().Set(auditIDHeader, string(id))

		info, err := resolver.NewRequestInfo(r)
		if err != nil {
			internalError(w, r, fmt.Errorf("failed to create RequestInfo: %w", err))
			return
		}
		next.ServeHTTP(w, r.WithContext(request.WithRequestInfo(ctx, info)))
	})
}

// infoOf is for the stages that Validate places after request-info.
func infoOf(r *http.Request) *request.RequestInfo {
	info, _ := request.RequestInfoFrom(r.Context())
	return info
}

// ReloadPath is long-running. A reload takes as long as its plugins do, and it must get past flow
// control when flow control is what needs repair.
const ReloadPath = "/bulkhead/v1/reload"

// BackupPath is long-running, since a backup takes as long as the store is large.
const BackupPath = "/bulkhead/v1/backup"

// CompactPath is long-running for the same reason.
const CompactPath = "/bulkhead/v1/compact"

// These wait for other hosts, and the first may rewrite every Secret.
const (
	RotatePath = "/bulkhead/v1/keys/rotate"
	RetirePath = "/bulkhead/v1/keys/retire"
)

// LongRunning reports whether a request may last for as long as its client likes.
func LongRunning(info *request.RequestInfo) bool {
	if !info.IsResourceRequest {
		return info.Path == ReloadPath || info.Path == BackupPath || info.Path == CompactPath ||
			info.Path == RotatePath || info.Path == RetirePath || strings.HasPrefix(info.Path, "/debug/pprof/")
	}
	switch info.Subresource {
	case "attach", "exec", "log", "portforward", "proxy":
		return true
	}
	return info.Verb == "watch" || info.Verb == "proxy"
}

// escapeMarkup defuses a client's text in a message that a browser might render.
var escapeMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

func internalError(w http.ResponseWriter, r *http.Request, err error) {
	http.Error(w, escapeMarkup(fmt.Sprintf("Internal Server Error: %q: %v", r.RequestURI, err)),
		http.StatusInternalServerError)
}
