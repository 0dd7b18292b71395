package chain

import (
	"bufio"
	"net"
	"net/http"
)

// trackedWriter knows whether the response has begun, after which its status can't be changed.
type trackedWriter struct {
	http.ResponseWriter
	started bool
}

func (w *trackedWriter) WriteHeader(code int) {
	w.started = true
	w.ResponseWriter.WriteHeader(code)
}

func (w *trackedWriter) Write(data []byte) (int, error) {
	w.started = true
	return w.ResponseWriter.Write(data)
}

// Flush has no way to report an error; the next Write does.
func (w *trackedWriter) Flush() { _ = w.FlushError() }

func (w *trackedWriter) FlushError() error {
	w.started = true
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *trackedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	w.started = w.started || err == nil
	return conn, buffers, err
}

func (w *trackedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// dropBodyHeaders forgets what a handler said about a body that is being replaced.
func dropBodyHeaders(header http.Header) {
	for _, name := range [...]string{"Content-Encoding", "Content-Length", "Content-Type", "Etag", "Retry-After"} {
		delete(header, name)
	}
}
