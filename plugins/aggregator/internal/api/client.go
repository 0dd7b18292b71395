// Package api is the plugin's client of the Kubernetes API. Its types hold only the fields that the
// plugin reads, so a CRD's schema is never kept, and no scheme is linked or filled at each start.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// userAgent names the field manager of the plugin's writes. It is kube-apiserver's, so that the
// objects have one owner whichever server opens the storage.
const userAgent = "kube-apiserver/bulkhead-aggregator"

// Client reaches the host's internal socket.
type Client struct {
	token     string
	transport http.RoundTripper
	logger    hclog.Logger
}

// NewClient connects when it is first used.
func NewClient(access plugin.API, logger hclog.Logger) *Client {
	return &Client{token: access.Token, logger: logger, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", access.Socket)
		},
		DisableCompression: true,
		IdleConnTimeout:    30 * time.Second,
	}}
}

// Status is a refusal by the API.
type Status struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (s *Status) Error() string { return fmt.Sprintf("%s (%d)", s.Message, s.Code) }

// HasCode reports whether err is a Status with that code.
func HasCode(err error, code int) bool {
	var status *Status
	return errors.As(err, &status) && status.Code == code
}

// Create posts an object to a collection. It is no error if someone else was first: that object's
// event will come, and the caller will look again.
func (c *Client) Create(ctx context.Context, collection string, object any) error {
	err := c.write(ctx, http.MethodPost, collection, "application/json", object)
	if HasCode(err, http.StatusConflict) {
		return nil
	}
	return err
}

// Patch merges changes into the object at path. As with Create, it is no error if that has changed
// since it was seen, or is gone.
func (c *Client) Patch(ctx context.Context, path string, seen Metadata, changes map[string]any) error {
	changes["metadata"] = Metadata{ResourceVersion: seen.ResourceVersion}
	return unlessOvertaken(c.write(ctx, http.MethodPatch, path, "application/merge-patch+json", changes))
}

// Delete removes the object at path, unless it has changed since it was seen.
func (c *Client) Delete(ctx context.Context, path string, seen Metadata) error {
	options := map[string]Metadata{"preconditions": {UID: seen.UID, ResourceVersion: seen.ResourceVersion}}
	return unlessOvertaken(c.write(ctx, http.MethodDelete, path, "application/json", options))
}

func unlessOvertaken(err error) error {
	if HasCode(err, http.StatusConflict) || HasCode(err, http.StatusNotFound) {
		return nil
	}
	return err
}

func (c *Client) write(ctx context.Context, method, path, contentType string, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	answer, err := c.send(ctx, method, path, contentType, encoded)
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, answer) // Only so that the connection is used again.
	return answer.Close()
}

// send returns the body of a success.
func (c *Client) send(ctx context.Context, method, path, contentType string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.token}, "User-Agent": {userAgent}, "Accept": {"application/json"}}
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	status := &Status{Code: response.StatusCode, Message: http.StatusText(response.StatusCode)}
	_ = json.NewDecoder(response.Body).Decode(status) // Not every refusal has a Status.
	_ = response.Body.Close()
	return nil, fmt.Errorf("%s %s: %w", method, request.URL.Path, status)
}
