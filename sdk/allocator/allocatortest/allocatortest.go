// Package allocatortest is the conformance suite of the allocator contract.
package allocatortest

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// Open returns an allocator that keeps its state in store and has these ranges: a primary and a
// secondary CIDR, and the node ports. Each test calls it twice on one store, as two hosts would.
type Open func(t *testing.T, store storage.Store, ranges []allocator.Range) allocator.Allocator

var ranges = []allocator.Range{
	{Name: allocator.IPv6, Extent: "fd00::/125"},
	{Name: allocator.IPv4, Extent: "10.0.0.0/30"},
	{Name: allocator.NodePort, Extent: "30000-30099"},
}

// Run checks an allocator against the contract. Calls cross a real socket.
func Run(t *testing.T, open Open) {
	for name, test := range map[string]func(session){
		"ranges": session.ranges, "named values": session.named, "all or nothing": session.allOrNothing,
		"dry run": session.dryRun, "filling": session.filling, "fence": session.fence,
	} {
		t.Run(name, func(t *testing.T) {
			store := memory.New()
			connect := func() allocator.Allocator {
				socket, _ := suite.Serve(t, allocator.ServeListener, open(t, store, ranges))
				return suite.Dial(t, hostside.DialAllocator, socket)
			}
			test(session{Case: suite.Begin(t), store: store, one: connect(), other: connect()})
		})
	}
}

type session struct {
	suite.Case
	store      storage.Store
	one, other allocator.Allocator
}

func port(text string) allocator.Value { return allocator.Value{Range: allocator.NodePort, Text: text} }
func ipv4(text string) allocator.Value { return allocator.Value{Range: allocator.IPv4, Text: text} }
func ipv6(text string) allocator.Value { return allocator.Value{Range: allocator.IPv6, Text: text} }

func (s session) take(from allocator.Allocator, values ...allocator.Value) allocator.Grant {
	s.Helper()
	grant, err := from.Allocate(s.Ctx, allocator.Request{Values: values})
	s.Must(err)
	return grant
}

func (s session) refused(from allocator.Allocator, reason error, index int, values ...allocator.Value) {
	s.Helper()
	for _, dryRun := range []bool{true, false} {
		_, err := from.Allocate(s.Ctx, allocator.Request{Values: values, DryRun: dryRun})
		refusal, ok := errors.AsType[*allocator.Refusal](err)
		if !ok || !errors.Is(err, reason) || refusal.Index != index {
			s.Fatalf("asking for %v (dry run: %t) gave %#v, want %q for value %d", values, dryRun, err, reason, index)
		}
	}
}

func (s session) ranges() {
	got, err := s.one.Ranges(s.Ctx)
	s.Must(err)
	if !slices.Equal(got, ranges) {
		s.Errorf("got %v, want %v", got, ranges)
	}
}

func (s session) named() {
	asked := []allocator.Value{port("30099"), ipv6("fd00:0::7"), port("30000"), ipv4("10.0.0.2")}
	grant := s.take(s.one, asked...)
	if !slices.Equal(grant.Values, asked) {
		s.Errorf("got %v, want %v", grant.Values, asked)
	}
	for _, value := range append(asked, ipv6("fd00::7")) {
		s.refused(s.one, allocator.ErrTaken, 0, value)
		s.refused(s.other, allocator.ErrTaken, 0, value)
	}
	outside := []allocator.Value{
		port("29999"), port("30100"), port("-1"), port("x"), ipv4("10.0.0.0"), ipv4("10.0.0.3"), ipv4("10.0.1.1"),
		ipv4("fd00::1"), ipv6("fd00::"), ipv6("fd00::8"), {Range: "unknown"},
	}
	for _, value := range outside {
		s.refused(s.one, allocator.ErrOutOfRange, 0, value)
	}
	// What one host frees, the other can take at once, whatever it last saw.
	released := slices.Concat(outside, asked, []allocator.Value{port("30050")})
	s.Must(s.one.Release(s.Ctx, grant.Fence.Revision, released))
	s.take(s.other, asked...)
}

func (s session) allOrNothing() {
	s.take(s.one, port("30001"))
	s.refused(s.one, allocator.ErrTaken, 2, ipv4("10.0.0.1"), port("30002"), port("30001"))
	s.refused(s.one, allocator.ErrTaken, 1, port("30003"), port("30003"))
	s.refused(s.one, allocator.ErrFull, 3, port("30004"), ipv4(""), ipv4(""), ipv4(""))
	s.take(s.other, port("30002"), port("30003"), port("30004"), ipv4(""), ipv4("10.0.0.1"))
}

func (s session) dryRun() {
	asked := []allocator.Value{ipv4(""), ipv4(""), port("30000")}
	grant, err := s.one.Allocate(s.Ctx, allocator.Request{Values: asked, DryRun: true})
	s.Must(err)
	s.take(s.other, grant.Values...)
}

func (s session) filling() {
	want := []allocator.Value{ipv4("10.0.0.1"), ipv4("10.0.0.2")}
	for address := netip.MustParseAddr("fd00::1"); address.String() != "fd00::8"; address = address.Next() {
		want = append(want, ipv6(address.String()))
	}
	for number := 30000; number < 30100; number++ {
		want = append(want, port(strconv.Itoa(number)))
	}
	got := make([]allocator.Value, len(want))
	hosts := []allocator.Allocator{s.one, s.other}
	// An allocator's first call may raise the epoch, and take back what the other has granted.
	s.Must(suite.Concurrently(len(hosts), len(hosts), func(i int) error {
		_, err := hosts[i].Allocate(s.Ctx, allocator.Request{Values: want[:1], DryRun: true})
		return err
	}))
	s.Must(suite.Concurrently(len(want), len(want), func(i int) error {
		grant, err := hosts[i%2].Allocate(s.Ctx, allocator.Request{Values: []allocator.Value{{Range: want[i].Range}}})
		copy(got[i:], grant.Values)
		return err
	}))
	for _, value := range want {
		if !slices.Contains(got, value) {
			s.Errorf("%v was not given out; these were: %v", value, got)
		}
	}
	for _, r := range ranges {
		s.refused(s.one, allocator.ErrFull, 0, allocator.Value{Range: r.Name})
	}
}

func (s session) fence() {
	old := s.take(s.one, port("30000"), ipv4("10.0.0.1"))
	item, _, err := s.store.Get(s.Ctx, old.Fence.Key)
	s.Must(err)
	if item.Revision != old.Fence.Revision {
		s.Fatalf("the grant's fence is %v, but its key has revision %d", old.Fence, item.Revision)
	}
	raised, err := s.store.Commit(s.Ctx, storage.Write{Key: item.Key, IfRevision: item.Revision, Value: item.Value})
	s.Must(err)

	s.Must(s.one.Release(s.Ctx, old.Fence.Revision, old.Values))
	s.refused(s.one, allocator.ErrTaken, 0, port("30000"))
	s.refused(s.one, allocator.ErrTaken, 0, ipv4("10.0.0.1"))

	want := storage.Guard{Key: item.Key, Revision: raised.Revision}
	fence, err := s.one.Fence(s.Ctx)
	s.Must(err)
	if granted := s.take(s.one, port("")).Fence; fence != want || granted != want {
		s.Errorf("after a raise the fence is %v and a grant's is %v, want %v", fence, granted, want)
	}
	s.Must(s.one.Release(s.Ctx, want.Revision, old.Values))
	s.take(s.one, old.Values...)
}
