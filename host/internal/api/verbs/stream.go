package verbs

import (
	"bufio"
	"io"
	"net/http"

	"k8s.io/apiserver/pkg/util/flushwriter"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

// stream relays bytes as a response body or, for a client that asks, as WebSocket messages.
func (c *call) stream() error {
	options := c.Stream.NewOptions()
	if err := c.ownOptions(c.r.URL.Query(), options); err != nil {
		return err
	}
	source, err := c.Stream.Stream(c.ctx, c.name, options)
	if err != nil {
		return err
	}
	body, live, contentType, err := source.InputStream(c.ctx, c.GroupVersion.String(), c.r.Header.Get("Accept"))
	if err != nil {
		return err
	}
	if body == nil {
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	defer func() { _ = body.Close() }()

	// From here on the answer has begun, so a failure of either side can only end it.
	if wsstream.IsWebSocketRequest(c.r) {
		// The copy drops bytes that come together with io.EOF. A buffer above its own size parts the two.
		buffered := bufio.NewReaderSize(body, 32<<10)
		_ = wsstream.NewReader(buffered, true, wsstream.NewDefaultReaderProtocols()).Copy(c.w, c.r)
		return nil
	}
	c.w.Header().Set("Content-Type", contentType)
	c.w.WriteHeader(http.StatusOK)
	_ = http.NewResponseController(c.w).Flush()
	var to io.Writer = c.w
	if live {
		to = flushwriter.Wrap(c.w)
	}
	_, _ = io.Copy(to, body)
	return nil
}
