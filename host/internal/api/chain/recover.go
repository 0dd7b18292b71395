package chain

import (
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"
)

func recoverPanics(logger hclog.Logger) Stage {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			tracked := &trackedWriter{ResponseWriter: w}
			defer func() {
				cause := recover()
				if cause == nil {
					return
				}
				if err, ok := cause.(error); ok && errors.Is(err, http.ErrAbortHandler) {
					panic(http.ErrAbortHandler)
				}
				logger.Error("a request caused a panic", "method", r.Method, "path", r.URL.EscapedPath(),
					"auditID", w.Header().Get(auditIDHeader), "panic", fmt.Sprint(cause), "stack",
					string(debug.Stack()))
				if tracked.started {
					// Ending normally would pass half a response off as a whole one.
					panic(http.ErrAbortHandler)
				}
				dropBodyHeaders(w.Header())
				http.Error(w, "This request caused apiserver to panic. Look in the logs for details.",
					http.StatusInternalServerError)
			}()
			next.ServeHTTP(tracked, r)
		})
	}
}
