// Package api is the plugin's way to the Kubernetes API. It is plain HTTP and JSON, since client-go's
// clients register every built-in kind at each start. Every read is a current one.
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

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

const (
	// Parallelism is how many requests one piece of work has in flight.
	Parallelism = 8

	requestTimeout = time.Minute
	jsonType       = "application/json"
)

// Client calls the host's internal socket.
type Client struct {
	http  *http.Client
	token string
}

// New connects with the first request.
func New(access plugin.API) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", access.Socket)
	}
	return &Client{token: access.Token, http: &http.Client{
		Transport: &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 2 * Parallelism, IdleConnTimeout: time.Second, DisableCompression: true},
		// An extension server's redirect must not steer a privileged request.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

type request struct {
	method, path              string
	accept, contentType, etag string
	body                      any
}

// open returns a response that is a success or "not modified". Any other is a StatusError.
func (c *Client) open(ctx context.Context, r request) (*http.Response, error) {
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, err
		}
	}
	outgoing, err := http.NewRequestWithContext(ctx, r.method, "http://bulkhead"+r.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]string{
		"Authorization": "Bearer " + c.token, "User-Agent": "bulkhead-controllers",
		"Accept": r.accept, "Content-Type": r.contentType, "If-None-Match": r.etag,
	} {
		if value != "" {
			outgoing.Header.Set(name, value)
		}
	}
	response, err := c.http.Do(outgoing)
	if err != nil || response.StatusCode/100 == 2 || response.StatusCode == http.StatusNotModified {
		return response, err
	}
	defer func() { _ = response.Body.Close() }()
	var status metav1.Status
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&status) != nil || status.Kind != "Status" {
		status = metav1.Status{Code: int32(response.StatusCode), Message: fmt.Sprintf("%s %s: %s", r.method, r.path, response.Status)}
	}
	return nil, &apierrors.StatusError{ErrStatus: status}
}

// call decodes the answer into result, unless that is nil or nothing was modified. It returns the ETag.
func (c *Client) call(ctx context.Context, r request, result any) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.open(ctx, r)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotModified {
		return r.etag, nil
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && result != nil {
		err = utiljson.Unmarshal(body, result)
	}
	return response.Header.Get("ETag"), err
}

func (c *Client) send(ctx context.Context, method, path, contentType string, body any) error {
	_, err := c.call(ctx, request{method: method, path: path, accept: jsonType, contentType: contentType, body: body}, nil)
	return err
}

// Get reads path into result, which may be nil.
func (c *Client) Get(ctx context.Context, path string, result any) error {
	_, err := c.call(ctx, request{method: http.MethodGet, path: path, accept: jsonType}, result)
	return err
}

// Create posts object to a collection.
func (c *Client) Create(ctx context.Context, path string, object any) error {
	return c.send(ctx, http.MethodPost, path, jsonType, object)
}

// Update replaces the object at path.
func (c *Client) Update(ctx context.Context, path string, object any) error {
	return c.send(ctx, http.MethodPut, path, jsonType, object)
}

// Apply takes over the fields that object sets, in the name of manager.
func (c *Client) Apply(ctx context.Context, path, manager string, object any) error {
	return c.send(ctx, http.MethodPatch, path+"?force=true&fieldManager="+manager, "application/apply-patch+yaml", object)
}

// Absent reports whether err says that the named object does not exist. A 404 that names no object
// says only that the path is not served, as after a change of versions.
func Absent(err error, name string) bool {
	var failure *apierrors.StatusError
	return errors.As(err, &failure) && apierrors.IsNotFound(err) && failure.ErrStatus.Details != nil && failure.ErrStatus.Details.Name == name
}

// IgnoreAbsent returns nil in the place of an error that is Absent.
func IgnoreAbsent(err error, name string) error {
	if Absent(err, name) {
		return nil
	}
	return err
}
