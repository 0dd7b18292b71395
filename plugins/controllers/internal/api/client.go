// Package api adds to the SDK's client what the controllers need: discovery, and reads and writes of any
// object's metadata. Every read is a current one.
package api

import (
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// Parallelism is how many requests one piece of work has in flight.
const Parallelism = 8

// Client calls the host's internal socket.
type Client struct{ *kube.Client }

// New connects with the first request.
func New(access plugin.API) *Client { return &Client{kube.NewClient(access, "bulkhead-controllers")} }
