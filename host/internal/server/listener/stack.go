package listener

import (
	"net/http"
	"runtime"
)

// growStack gives a request's goroutine the stack that it will need, while that is still cheap. A
// stack doubles by being copied frame by frame, which deep in a handler is a tenth of a get's cost.
func growStack(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			reserve[[10 << 10]byte]()
		} else {
			reserve[[40 << 10]byte]()
		}
		next.ServeHTTP(w, r)
	})
}

//go:noinline
func reserve[Frame any]() {
	var frame Frame
	runtime.KeepAlive(&frame)
}
