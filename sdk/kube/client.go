package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	kubejson "sigs.k8s.io/json"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

const (
	requestTimeout = time.Minute
	jsonType       = "application/json"
)

// Client makes requests as the plugin's user. It is safe for concurrent use, and needs no closing.
//
// Every call ends within a minute, or sooner with its context. None follows a redirect, by which an extension
// server could steer a privileged request. No write is sent twice, since one that failed may have been applied.
// A refusal is returned as a [*Status].
type Client struct {
	token, userAgent string
	transport        http.RoundTripper
	timeout          time.Duration
}

// NewClient connects when it is first used. The part of userAgent before any slash is the field manager of
// writes that name none.
func NewClient(api plugin.API, userAgent string) *Client {
	return &Client{token: api.Token, userAgent: userAgent, timeout: requestTimeout, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", api.Socket)
		},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Second,
	}}
}

// Get decodes what is at path, such as /api/v1/namespaces/default, into result, unless that is nil.
func (c *Client) Get(ctx context.Context, path string, result any) error {
	_, err := c.Do(ctx, Request{Path: path}, result)
	return err
}

// Create posts an object to a collection's path.
func (c *Client) Create(ctx context.Context, path string, object any) error {
	return c.write(ctx, http.MethodPost, path, jsonType, object)
}

// Update replaces the object at path.
func (c *Client) Update(ctx context.Context, path string, object any) error {
	return c.write(ctx, http.MethodPut, path, jsonType, object)
}

// Patch sends a JSON merge patch. One that holds a metadata.resourceVersion applies only to that version.
func (c *Client) Patch(ctx context.Context, path string, patch any) error {
	return c.write(ctx, http.MethodPatch, path, "application/merge-patch+json", patch)
}

// Apply is a server-side apply, by which manager takes over the fields that object sets. path has no query.
func (c *Client) Apply(ctx context.Context, path, manager string, object any) error {
	path += "?force=true&fieldManager=" + url.QueryEscape(manager)
	return c.write(ctx, http.MethodPatch, path, "application/apply-patch+yaml", object)
}

// DeleteOptions may be left empty.
type DeleteOptions struct {
	Preconditions Preconditions `json:"preconditions,omitzero"`
	// PropagationPolicy is Background, Foreground or Orphan.
	PropagationPolicy string `json:"propagationPolicy,omitempty"`
}

// Preconditions make a deletion fail with 409 unless the object has those that are set.
type Preconditions struct {
	UID             string `json:"uid,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

// Delete removes the object at path.
func (c *Client) Delete(ctx context.Context, path string, options DeleteOptions) error {
	return c.write(ctx, http.MethodDelete, path, jsonType, struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		DeleteOptions
	}{"v1", "DeleteOptions", options})
}

func (c *Client) write(ctx context.Context, method, path, contentType string, body any) error {
	header := http.Header{"Content-Type": {contentType}}
	_, err := c.Do(ctx, Request{Method: method, Path: path, Header: header, Body: body}, nil)
	return err
}

// Request is a call that the other methods of Client do not cover.
type Request struct {
	// Method is GET if empty.
	Method string
	// Path is escaped, and may have a query.
	Path string
	// Header is laid over the defaults, which send and accept JSON.
	Header http.Header
	// Body is sent as JSON, unless it is nil.
	Body any
}

// Response is the head of an answer.
type Response struct {
	Code   int
	Header http.Header
}

// Do decodes the answer into result, unless that is nil or the answer is 304 Not Modified.
func (c *Client) Do(ctx context.Context, request Request, result any) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	response, err := c.open(ctx, request)
	if err != nil {
		return Response{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && result != nil && response.StatusCode != http.StatusNotModified {
		err = decode(body, result)
	}
	if err != nil {
		return Response{}, fmt.Errorf("reading the answer to %s: %w", request.name(), err)
	}
	return Response{Code: response.StatusCode, Header: response.Header}, nil
}

func (r Request) name() string { return cmp.Or(r.Method, http.MethodGet) + " " + r.Path }

// open returns an answer that is a success or 304. Only ctx bounds it.
func (c *Client) open(ctx context.Context, request Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		var err error
		if body, err = json.Marshal(request.Body); err != nil {
			return nil, fmt.Errorf("encoding the body of %s: %w", request.name(), err)
		}
	}
	address := "http://localhost" + request.Path
	outgoing, err := http.NewRequestWithContext(ctx, request.Method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	outgoing.Header = http.Header{"Authorization": {"Bearer " + c.token}, "User-Agent": {c.userAgent}}
	outgoing.Header.Set("Accept", jsonType)
	if body != nil {
		outgoing.Header.Set("Content-Type", jsonType)
	}
	maps.Copy(outgoing.Header, request.Header)
	response, err := c.transport.RoundTrip(outgoing)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", request.name(), err)
	}
	if response.StatusCode/100 == 2 || response.StatusCode == http.StatusNotModified {
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	return nil, refusal(request, response)
}

// decode minds case as Kubernetes does, so that a field named "Metadata" can't pass for an object's metadata.
func decode(text []byte, into any) error {
	return kubejson.UnmarshalCaseSensitivePreserveInts(text, into)
}
