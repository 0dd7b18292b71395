package routes

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// healthzTimeout is how long /healthz waits for the start. envtest sleeps between its polls, so an
// answer at the moment of readiness saves it time. It is below the 1 s that a kubelet's probe allows.
const healthzTimeout = 750 * time.Millisecond

// StartTimeout is how long a request waits for the start, and the start for a failing hook.
const StartTimeout = 10 * time.Second

var healthPaths = []string{"/healthz", "/livez", "/readyz"}

// Gate holds outside requests during the start, when caches are empty and the default roles and
// namespaces may not exist: let through, they would get a false 403 or 404.
type Gate struct {
	opened chan struct{}
	// abandoned ends the wait early, when the server stops without ever having opened.
	abandoned <-chan struct{}
}

// NewGate returns a shut gate.
func NewGate(abandoned <-chan struct{}) *Gate {
	return &Gate{opened: make(chan struct{}), abandoned: abandoned}
}

// Open lets all requests in, for good.
func (g *Gate) Open() { close(g.opened) }

// IsOpen reports whether Open has been called.
func (g *Gate) IsOpen() bool { return isClosed(g.opened) }

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// Before puts the gate ahead of next. The paths that report on the start are never refused.
func (g *Gate) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" && !g.IsOpen() {
			g.wait(r.Context(), healthzTimeout)
		}
		if g.IsOpen() || reportsOnStart(r.URL.Path) || g.wait(r.Context(), StartTimeout) {
			next.ServeHTTP(w, r)
			return
		}
		respond.Error(w, r, respond.TooEarly())
	})
}

func (g *Gate) wait(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-g.opened:
		return true
	case <-g.abandoned:
	case <-ctx.Done():
	case <-time.After(timeout):
	}
	return false
}

func reportsOnStart(path string) bool {
	return path == StatusPath || slices.ContainsFunc(healthPaths, func(root string) bool {
		return path == root || strings.HasPrefix(path, root+"/")
	})
}

// ExemptFromFlowControl holds for reports on the start, which alone pass a shut gate, and for
// Bulkhead's own routes, which are how an operator gets rid of a bad policy.
func (g *Gate) ExemptFromFlowControl(r *http.Request) bool {
	return !g.IsOpen() || strings.HasPrefix(r.URL.Path, "/bulkhead/")
}

// standInForRBAC grants, until the gate opens, the health paths that RBAC's default policy grants
// to everyone. RBAC can't before that policy is stored and cached. An explicit denial stands.
func (g *Gate) standInForRBAC(configured authorizer.UnconditionalAuthorizer) authorizer.UnconditionalAuthorizer {
	authorize := func(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
		starting := !g.IsOpen()
		decision, reason, err := configured.Authorize(ctx, asked)
		isHealth := asked.GetVerb() == "get" && slices.Contains(healthPaths, asked.GetPath())
		if starting && decision == authorizer.DecisionNoOpinion && isHealth {
			return authorizer.DecisionAllow, "", nil
		}
		return decision, reason, err
	}
	return authorizer.AuthorizerFunc(authorize)
}
