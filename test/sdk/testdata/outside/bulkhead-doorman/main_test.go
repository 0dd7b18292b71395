package main

import (
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/allocator/allocatortest"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/cache/cachetest"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/delegate/delegatetest"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol/flowcontroltest"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
	"github.com/bulkhead-project/bulkhead/sdk/worker"
)

// The other rows of the page's table of contracts, with the types that they were released with.
var (
	_ func(plugin.Definition[config, storage.Store])       = storage.Serve
	_ func(plugin.Definition[config, cache.Cache])         = cache.Serve
	_ func(plugin.Definition[config, allocator.Allocator]) = allocator.Serve
	_ func(plugin.Definition[config, delegate.Delegate])   = delegate.Serve
	_ func(plugin.Definition[config, worker.None])         = worker.Serve

	_ func(*testing.T, func(*testing.T) storage.Store)              = storagetest.Run
	_ func(*testing.T, func(*testing.T, storage.Store) cache.Cache) = cachetest.Run
	_ func(*testing.T, allocatortest.Open)                          = allocatortest.Run
	_ func(*testing.T, func(*testing.T) delegatetest.Subject)       = delegatetest.Run
)

func TestContract(t *testing.T) {
	flowcontroltest.Run(t, flowcontroltest.Subject{
		New:     func(*testing.T) flowcontrol.Controller { return doorman{config{Unwelcome: "bob"}} },
		Request: flowcontrol.Request{User: "alice", Verb: "get", Path: "/version"},
		Seats:   0,
	})
}
