package chain

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// writeGrace is how long after its deadline a request may still send its answer, the 504 included.
const writeGrace = 5 * time.Second

// timeout costs no goroutine. A handler can block on three things, and each gets the deadline:
// its context, a slow sender and a slow reader.
func timeout(limit, grace time.Duration) Stage {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if LongRunning(infoOf(r)) {
				next.ServeHTTP(w, boundUnreadBody(w, r, limit))
				return
			}
			allowed, err := allowedTime(r, limit)
			deadline := time.Now().Add(allowed)
			// These fail only for a writer with no connection, which has no peer to wait for.
			controller := http.NewResponseController(w)
			if r.ContentLength != 0 {
				_ = controller.SetReadDeadline(deadline)
			}
			_ = controller.SetWriteDeadline(deadline.Add(grace))
			if err != nil {
				respond.Error(w, r, err)
				return
			}

			ctx, cancel := context.WithDeadline(r.Context(), deadline)
			defer cancel()
			timed := &timedWriter{trackedWriter: trackedWriter{ResponseWriter: w}, request: r, deadline: deadline}
			next.ServeHTTP(timed, r.WithContext(ctx))
			if timed.overdue() {
				timed.answerTimeout()
			}
		})
	}
}

// boundUnreadBody limits the wait for a long-running request's body until a handler wants it. HTTP/1
// reads a body to its end before it answers, so one that never came would hold even a 401 for ever.
func boundUnreadBody(w http.ResponseWriter, r *http.Request, limit time.Duration) *http.Request {
	if r.ContentLength == 0 || r.ProtoMajor != 1 {
		return r
	}
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(limit))
	r = r.WithContext(r.Context())
	r.Body = &wantedBody{
		ReadCloser: r.Body, wanted: sync.OnceFunc(func() { _ = controller.SetReadDeadline(time.Time{}) }),
	}
	return r
}

type wantedBody struct {
	io.ReadCloser
	wanted func()
}

func (b *wantedBody) Read(buffer []byte) (int, error) {
	b.wanted()
	return b.ReadCloser.Read(buffer)
}

// allowedTime lets a client shorten the limit, but not extend it.
func allowedTime(r *http.Request, limit time.Duration) (time.Duration, error) {
	if r.URL.RawQuery == "" {
		return limit, nil
	}
	text := r.URL.Query().Get("timeout")
	if text == "" {
		return limit, nil
	}
	asked, err := time.ParseDuration(text)
	if err != nil {
		return limit, apierrors.NewBadRequest("invalid timeout specified in the request URL - " + err.Error())
	}
	if asked <= 0 {
		return limit, nil
	}
	return min(asked, limit), nil
}

// timedWriter turns any failure after the deadline into a 504, however the handler understood
// being cut off. A late success stands: it tells the client more than a timeout would.
type timedWriter struct {
	trackedWriter
	request  *http.Request
	deadline time.Time
	replaced bool
}

func (w *timedWriter) overdue() bool {
	return !w.started && !time.Now().Before(w.deadline)
}

// answerTimeout sends no Retry-After: a write may have been applied, and on that header client-go
// would repeat it.
func (w *timedWriter) answerTimeout() {
	w.started, w.replaced = true, true
	dropBodyHeaders(w.Header())
	respond.Error(w.ResponseWriter, w.request,
		apierrors.NewTimeoutError("request did not complete within the allotted timeout", 0))
}

func (w *timedWriter) WriteHeader(code int) {
	switch {
	case w.replaced:
	case code >= http.StatusBadRequest && w.overdue():
		w.answerTimeout()
	default:
		w.trackedWriter.WriteHeader(code)
	}
}

func (w *timedWriter) Write(data []byte) (int, error) {
	if w.replaced {
		return len(data), nil
	}
	return w.trackedWriter.Write(data)
}
