package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzip"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	asJSON     = runtime.ContentTypeJSON
	asProtobuf = runtime.ContentTypeProtobuf
)

// client sends requests over client-go's transport, but searches answers instead of decoding them:
// it shares its cores with the server, and decoding would cost more than serving.
type client struct {
	transport http.RoundTripper
	endpoint  harness.Endpoint
	token     string
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// connect returns a client that shares its HTTP/2 connections with all others, unless it has a dialer.
func connect(endpoint harness.Endpoint, token string, dial dialer) (*client, error) {
	config := endpoint.Config(harness.Anonymous)
	config.Dial = dial
	transport, err := rest.TransportFor(config)
	return &client{transport, endpoint, token}, err
}

// request is a call and what its answer must hold.
type request struct {
	method, path string
	// media is the type of the answer and, unless bodyType is set, of the body. The default is JSON.
	media, bodyType string
	body            []byte
	// retryOn is a status that means "not yet".
	retryOn int
	// marker must be in the answer: exactly count times, if that is set.
	marker string
	count  int
}

// open returns a successful response. As client-go does, it waits when told to come back later.
func (c *client) open(ctx context.Context, r request) (*http.Response, error) {
	for {
		call, err := http.NewRequestWithContext(ctx, r.method, c.endpoint.URL+r.path, bytes.NewReader(r.body))
		if err != nil {
			return nil, err
		}
		call.Header.Set("Accept", cmp.Or(r.media, asJSON))
		call.Header.Set("Content-Type", cmp.Or(r.bodyType, r.media, asJSON))
		call.Header.Set("Authorization", "Bearer "+c.token)
		// client-go asks for the same. Asking here leaves the unpacking to read, which is quicker at it.
		call.Header.Set("Accept-Encoding", "gzip")
		response, err := c.transport.RoundTrip(call)
		if err != nil || response.StatusCode < http.StatusMultipleChoices {
			return response, err
		}
		text, _ := io.ReadAll(response.Body) // It only adds to the error.
		_ = response.Body.Close()
		wait := 5 * time.Millisecond
		if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
			wait = time.Duration(seconds) * time.Second
		} else if response.StatusCode != r.retryOn {
			return nil, fmt.Errorf("%s %s: %s: %q", r.method, r.path, response.Status, text)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, fmt.Errorf("%s %s: still %s: %w", r.method, r.path, response.Status, ctx.Err())
		}
	}
}

// read makes the request and hands the unpacked answer to use.
func (c *client) read(ctx context.Context, r request, use func(io.Reader) error) error {
	response, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header.Get("Content-Encoding") != "gzip" {
		return use(response.Body)
	}
	unpacked, err := gzip.NewReader(response.Body)
	if err != nil {
		return err
	}
	return use(unpacked)
}

// check searches the whole answer for the request's marker.
func (c *client) check(ctx context.Context, r request) error {
	return c.read(ctx, r, func(body io.Reader) error {
		found, err := countMarkers(body, r.marker, -1)
		if err == nil && (found == 0 || r.count != 0 && found != r.count) {
			err = fmt.Errorf("%s %s: the answer holds %q %d times", r.method, r.path, r.marker, found)
		}
		return err
	})
}

// fetch returns the answer, for the caller to check.
func (c *client) fetch(ctx context.Context, r request) (answer []byte, err error) {
	err = c.read(ctx, r, func(body io.Reader) error {
		answer, err = io.ReadAll(body)
		return err
	})
	return answer, err
}

// checkAll makes the requests in turn, up to the first that fails.
func (c *client) checkAll(ctx context.Context, requests ...request) error {
	for _, r := range requests {
		if err := c.check(ctx, r); err != nil {
			return err
		}
	}
	return nil
}
