package server

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// healthzTimeout is how long /healthz waits for the start. envtest sleeps between its polls, so an
// answer at the moment of readiness saves it time. It is below the 1 s that a kubelet's probe allows.
const healthzTimeout = 750 * time.Millisecond

var healthPaths = []string{"/healthz", "/livez", "/readyz"}

// gate holds outside requests during the start, when caches are empty and the default roles and
// namespaces may not exist: let through, they would get a false 403 or 404.
type gate struct {
	opened chan struct{}
	// abandoned ends the wait early, when the server stops without ever having opened.
	abandoned <-chan struct{}
	timeout   time.Duration
}

func newGate(abandoned <-chan struct{}, timeout time.Duration) *gate {
	return &gate{opened: make(chan struct{}), abandoned: abandoned, timeout: timeout}
}

func (g *gate) open() { close(g.opened) }

func (g *gate) isOpen() bool { return isClosed(g.opened) }

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// before puts the gate ahead of next. The paths that report on the start are never refused.
func (g *gate) before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" && !g.isOpen() {
			g.wait(r.Context(), healthzTimeout)
		}
		if g.isOpen() || reportsOnStart(r.URL.Path) || g.wait(r.Context(), g.timeout) {
			next.ServeHTTP(w, r)
			return
		}
		early := apierrors.NewServiceUnavailable("the request has been made before all known HTTP paths have been installed, please try again")
		early.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
		respond.Error(w, r, early)
	})
}

func (g *gate) wait(ctx context.Context, timeout time.Duration) bool {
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

// standInForRBAC grants, until the gate opens, the health paths that RBAC's default policy grants
// to everyone. RBAC can't before that policy is stored and cached. An explicit denial stands.
func (g *gate) standInForRBAC(configured authorizer.UnconditionalAuthorizer) authorizer.UnconditionalAuthorizer {
	return authorizer.AuthorizerFunc(func(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
		starting := !g.isOpen()
		decision, reason, err := configured.Authorize(ctx, asked)
		if starting && decision == authorizer.DecisionNoOpinion && asked.GetVerb() == "get" && slices.Contains(healthPaths, asked.GetPath()) {
			return authorizer.DecisionAllow, "", nil
		}
		return decision, reason, err
	})
}
