package service

import (
	"context"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// oneRange answers Ranges alone.
type oneRange struct {
	allocator.Allocator
	cidr  string
	asked int
}

func (o *oneRange) Ranges(context.Context) ([]allocator.Range, error) {
	o.asked++
	return []allocator.Range{{Name: allocator.IPv4, Extent: o.cidr}}, nil
}

func runningPlugin() *pluginhost.Handle {
	plugin := new(pluginhost.Handle)
	plugin.SetEnabled(true)
	plugin.SetRunning(true)
	return plugin
}

func TestTheOldProcessesRangesDoNotOutliveIt(t *testing.T) {
	plugin, answering := runningPlugin(), &oneRange{cidr: "10.0.0.0/24"}
	addresses := NewAddresses(Options{Allocator: answering, Plugin: plugin})
	check := func(when string) {
		t.Helper()
		if got, err := addresses.CIDRs(t.Context()); err != nil || got[0].String() != answering.cidr {
			t.Errorf("%s: got %v, %v; want %s", when, got, err, answering.cidr)
		}
	}
	check("at first")
	plugin.SetReplacing(true)
	plugin.SetRunning(true)
	check("before the drain")
	answering.cidr = "10.1.0.0/24"
	check("after the drain")
	answering.cidr = "10.0.0.0/24"
	plugin.SetReplacing(false)
	check("after a rollback")
	answering.asked = 0
	if check("later"); answering.asked != 0 {
		t.Error("the same process was asked again")
	}
}
