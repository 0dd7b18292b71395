package objects

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

const groupURL = "http://bulkhead/apis/flowcontrol.apiserver.k8s.io/v1/"

// client speaks plain JSON to the API. client-go would double the plugin's size for two resources.
type client struct {
	transport *http.Transport
	token     string
}

func newClient(api plugin.API) *client {
	return &client{token: api.Token, transport: &http.Transport{
		DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", api.Socket)
		},
	}}
}

// refusal is an answer other than success.
type refusal struct {
	code    int
	reason  metav1.StatusReason
	message string
}

func (r *refusal) Error() string { return fmt.Sprintf("the API answered %d: %s", r.code, r.message) }

// lostRace reports whether a write failed because someone else wrote first. The change that won is
// on its way to the mirror, and will be judged in its turn.
func lostRace(err error) bool {
	var r *refusal
	return errors.As(err, &r) && (r.code == http.StatusConflict || r.code == http.StatusNotFound)
}

// open returns the body of a successful response.
func (c *client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, groupURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	status := metav1.Status{Message: response.Status}
	_ = json.NewDecoder(response.Body).Decode(&status) // Without a Status, the code has to do.
	return nil, &refusal{code: response.StatusCode, reason: status.Reason, message: status.Message}
}

// exchange sends a body, unless it is nil, and decodes the answer.
func exchange[Answer, Body any](ctx context.Context, c *client, method, path string, body *Body) (answer Answer, err error) {
	var encoded []byte
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return answer, err
		}
	}
	stream, err := c.open(ctx, method, path, encoded)
	if err == nil {
		defer func() { _ = stream.Close() }()
		err = json.NewDecoder(stream).Decode(&answer)
	}
	if err != nil {
		return answer, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return answer, nil
}

// isUnreadable reports whether a request failed on a stored value that can't be decoded.
func isUnreadable(err error) bool {
	var r *refusal
	return errors.As(err, &r) && r.reason == metav1.StatusReasonStoreReadError
}
