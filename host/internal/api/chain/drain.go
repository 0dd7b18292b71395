package chain

import (
	"context"
	"net/http"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// Drain turns outside requests away at shutdown, and tells when those already admitted are done.
// Internal requests go on being served: the admitted ones may depend on them.
type Drain struct {
	draining chan struct{}
	idle     chan struct{}

	mu     sync.Mutex
	begun  bool
	active int
}

// NewDrain returns a Drain that admits everything until Begin.
func NewDrain() *Drain {
	return &Drain{draining: make(chan struct{}), idle: make(chan struct{})}
}

// Begin stops admitting requests. It may be called more than once.
func (d *Drain) Begin() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.begun {
		return
	}
	d.begun = true
	close(d.draining)
	if d.active == 0 {
		close(d.idle)
	}
}

// Draining is closed by Begin.
func (d *Drain) Draining() <-chan struct{} { return d.draining }

// Wait returns once Begin was called and every admitted request, long-running ones aside, is done.
func (d *Drain) Wait(ctx context.Context) error {
	select {
	case <-d.idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *Drain) enter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.begun {
		d.active++
	}
	return !d.begun
}

func (d *Drain) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.active--; d.begun && d.active == 0 {
		close(d.idle)
	}
}

func (d *Drain) stage(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, internal := identity.From(r.Context())
		switch {
		case internal || isProbe(r.URL.Path):
		case !d.enter():
			w.Header().Set("Retry-After", "1")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			respond.Error(w, r, apierrors.NewServiceUnavailable("apiserver is shutting down"))
			return
		case LongRunning(infoOf(r)):
			d.leave()
		default:
			defer d.leave()
		}
		next.ServeHTTP(w, r)
	})
}

// isProbe recognizes the paths that report on a shutdown, and so must outlast its beginning.
func isProbe(path string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return first == "readyz" || first == "livez" || first == "healthz" || first == "metrics"
}
