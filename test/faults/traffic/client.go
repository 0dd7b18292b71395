package traffic

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

// Client is client-go, with its usual retries, on a connection of its own to one host. It records
// all that it does. One goroutine uses it at a time.
type Client struct {
	traffic  *Traffic
	id, host int
	api      rest.Interface
	// tries counts requests on the wire.
	tries      int
	connection net.Conn
	// Timeout, if set, is how long it waits for an answer, whatever the hurry.
	Timeout time.Duration
}

// Client returns a new one.
func (t *Traffic) Client(host int) *Client {
	c := &Client{traffic: t, id: int(t.clients.Add(1)), host: host}
	config := t.hosts[host].Config(user)
	config.ContentType = runtime.ContentTypeProtobuf
	config.Dial = new(net.Dialer).DialContext // Clients with no dialer of their own share connections.
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return wire{c, next} })
	c.api = corev1client.NewForConfigOrDie(config).RESTClient()
	return c
}

// wire sees what client-go hides: retries and new connections.
type wire struct {
	client *Client
	next   http.RoundTripper
}

func (w wire) RoundTrip(request *http.Request) (*http.Response, error) {
	c := w.client
	c.tries++
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		if info.Conn != c.connection {
			c.connection = info.Conn
			c.traffic.recorder.Dial(c.id, c.host)
		}
	}}
	return w.next.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
}

// do sends a request and records it.
func (c *Client) do(o history.Operation, request *rest.Request) (history.Operation, runtime.Object) {
	return c.record(o, func(ctx context.Context) (runtime.Object, error) { return request.Do(ctx).Get() })
}

func (c *Client) record(o history.Operation, call func(context.Context) (runtime.Object, error)) (history.Operation, runtime.Object) {
	recorder := c.traffic.recorder
	c.tries, o.Client, o.Host, o.Call = 0, c.id, c.host, recorder.Now()
	ctx, cancel := context.WithTimeout(c.traffic.ctx, cmp.Or(c.Timeout, time.Duration(c.traffic.timeout[c.host].Load())))
	defer cancel()
	answer, err := call(ctx)
	o.Return, o.Retries, o.Outcome = recorder.Now(), max(c.tries-1, 0), outcomeOf(o.Kind, err)
	if err == nil {
		o.Objects, o.Revision = contents(answer)
		if o.Kind == history.Delete {
			o.Objects[0].Deleted = true
		}
	} else {
		o.Code, o.Error = codeOf(err), err.Error()
	}
	recorder.Operation(o)
	return o, answer
}

func codeOf(err error) int {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(status.ErrStatus.Code)
	}
	return 0
}

// outcomeOf takes the server at its word: after any answer but 504 or a bare 500, a write must have had no effect.
func outcomeOf(kind history.Kind, err error) history.Outcome {
	code := codeOf(err)
	says := func(text string) bool { return code != 0 && strings.Contains(err.Error(), text) }
	onObject := kind.Writes() || kind == history.Get
	switch {
	case err == nil:
		return history.Done
	case onObject && (code == http.StatusNotFound || code == http.StatusConflict):
		return history.Missed
	case says("range is full"), says("is already allocated"):
		return history.Declined
	case !kind.Writes(), errors.Is(err, syscall.ECONNREFUSED), says("storage is full"):
		return history.Refused
	case code == 0, code == http.StatusGatewayTimeout, code == http.StatusInternalServerError:
		return history.Unknown
	}
	return history.Refused
}
