// Package hostside holds the clients with which the host calls its plugins.
//
// It is not for plugins, and carries no promise: any release may change it. It is outside internal
// only because the host is another module. The client of storage, which plugins use too, is storage.Dial.
package hostside

import (
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
)

// The clients.
type (
	AllocatorClient   = allocator.Client
	CacheClient       = cache.Client
	DelegateClient    = delegate.Client
	FlowControlClient = flowcontrol.Client
	Ticket            = flowcontrol.Ticket
)

// Their constructors and errors.
var (
	DialAllocator       = allocator.Dial
	DialCache           = cache.Dial
	DialDelegate        = delegate.Dial
	DialFlowControl     = flowcontrol.Dial
	ErrCacheUnavailable = cache.ErrUnavailable
)
