package verbs

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/websocket"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// lastWrite is how long an ended watch waits for a client that has stopped reading.
const lastWrite = 250 * time.Millisecond

// eventSink carries framed events to a client. A call blocks while the client does not read.
type eventSink interface {
	send(pieces [][]byte) error
	flush() error
}

// streamEvents starts the response and runs serve on it. Compression pays only where the watch
// begins with a whole list.
func (c *call) streamEvents(ctx context.Context, worthCompressing bool, serve func(context.Context, eventSink)) {
	if wsstream.IsWebSocketRequest(c.r) {
		c.streamOverWebSocket(ctx, serve)
		return
	}
	contentType := c.media.MediaType
	if contentType != runtime.ContentTypeJSON {
		contentType += ";stream=watch"
	}
	sink := httpSink{
		stream:   respond.Begin(c.w, http.StatusOK, contentType, worthCompressing && respond.AcceptsGzip(c.r)),
		response: http.NewResponseController(c.w),
	}
	defer sink.stream.Release()
	defer unblockWritesAtEnd(ctx, sink.response.SetWriteDeadline)()
	if err := sink.flush(); err == nil {
		serve(ctx, sink)
	}
}

// unblockWritesAtEnd keeps a stalled client from holding a watch past its end. The returned
// function must be called before the response is finished.
func unblockWritesAtEnd(ctx context.Context, setDeadline func(time.Time) error) (release func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(done)
		_ = setDeadline(time.Now().Add(lastWrite)) // It fails only on a connection that is gone already.
	})
	return func() {
		if !stop() {
			<-done
		}
	}
}

type httpSink struct {
	stream   *respond.Stream
	response *http.ResponseController
}

func (s httpSink) send(pieces [][]byte) error { return s.stream.Write(pieces...) }

func (s httpSink) flush() error {
	if err := s.stream.Flush(); err != nil {
		return err
	}
	return s.response.Flush()
}

func (c *call) streamOverWebSocket(ctx context.Context, serve func(context.Context, eventSink)) {
	websocket.Handler(func(conn *websocket.Conn) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			// Reading is the only way to learn that the client has left. It ends when conn is closed.
			_, _ = io.Copy(io.Discard, conn)
			cancel()
		}()
		defer unblockWritesAtEnd(ctx, conn.SetWriteDeadline)()
		serve(ctx, webSocketSink{conn: conn, text: c.media.EncodesAsText})
	}).ServeHTTP(hijacker{c.w}, c.r)
}

// hijacker reaches the connection through whatever wraps the response writer.
type hijacker struct{ http.ResponseWriter }

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(h.ResponseWriter).Hijack()
}

type webSocketSink struct {
	conn *websocket.Conn
	text bool
}

func (s webSocketSink) send(pieces [][]byte) error {
	message := bytes.Join(pieces, nil)
	if s.text {
		return websocket.Message.Send(s.conn, string(message))
	}
	// A message has a length of its own.
	return websocket.Message.Send(s.conn, message[encode.FrameSize:])
}

func (webSocketSink) flush() error { return nil }
