// Package allocator is the contract between Bulkhead and the plugin that hands out the cluster IPs
// and node ports of Services.
//
// # The fence
//
// No value may be held by two Services, yet taking a value and writing its Service are two commits,
// and a host can die or freeze between them for any length of time. An allocator therefore has to
// take back values that no Service holds, without knowing whether their write is still to come.
// Waiting long enough is a guess. Instead there is an epoch: the revision of one storage key.
//
//   - A value is allocated under an epoch, and the write of its Service is guarded by that epoch. If
//     the guard fails, the value is neither used nor released, and the write starts over.
//   - A release names an epoch that was read before the commit that let go of the value, and does
//     nothing once that epoch is over. It is sent once, since a value has no owner and a second
//     release could free it from under its next holder.
//   - The allocator takes a value back only by raising the epoch, finding that no Service held the
//     value at the very revision of the raise, and then releasing it under the new epoch.
//
// So within an epoch each allocated value has one party that may store or release it: a Service, a
// write in flight or, for what was unheld at the raise, whoever raised it. A raise ends the rights
// of all but the Services. Every doubt ends in a leak, which a later raise collects.
package allocator

import (
	"context"
	"errors"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Allocator is what an allocator plugin implements and what the host calls. All methods are safe
// for concurrent use, and linearizable over all the allocators that share a store.
type Allocator interface {
	// Ranges lists the cluster IP ranges, the primary first, and then the node ports. They are
	// fixed for the life of a process.
	Ranges(ctx context.Context) ([]Range, error)

	// Allocate takes all the values asked for, durably. After a *Refusal it holds none of them;
	// after any other error some may have leaked.
	Allocate(ctx context.Context, request Request) (Grant, error)

	// Fence returns the current epoch, as the guard for a write that lets go of values.
	Fence(ctx context.Context) (storage.Guard, error)

	// Release frees values, unless epoch is over. Those that are free or in no range are passed
	// over. Whatever it returns, never repeat it.
	Release(ctx context.Context, epoch int64, values []Value) error
}

// The names of the ranges. There is one for node ports, and one for either IP family or both.
const (
	IPv4     = "IPv4"
	IPv6     = "IPv6"
	NodePort = "NodePort"
)

// Range is a set of values.
type Range struct {
	Name string
	// Extent is a CIDR, whose network and IPv4 broadcast addresses are left out, or ports as FIRST-LAST.
	Extent string
}

// Value is an address or a port.
type Value struct {
	// Range is the name of its range.
	Range string
	// Text is an IP address or a decimal port. In a Request, empty asks for any.
	Text string
}

// Request is all that one write of a Service needs.
type Request struct {
	// Values has at least one entry.
	Values []Value
	// DryRun answers as usual, and takes nothing.
	DryRun bool
}

// Grant is a fulfilled Request.
type Grant struct {
	// Values are in the request's order. Those asked for by name are written as they were.
	Values []Value
	// Fence must guard the write that stores the values. Its Revision is the epoch.
	Fence storage.Guard
}

// The reasons for a Refusal.
var (
	ErrTaken      = errors.New("the value is already allocated")
	ErrOutOfRange = errors.New("the value is not in the range")
	ErrFull       = errors.New("the range is full")
)

// Refusal says which value of a Request can't be had.
type Refusal struct {
	Index int
	// Reason is ErrTaken, ErrOutOfRange or ErrFull.
	Reason error
}

func (r *Refusal) Error() string { return r.Reason.Error() }

// Unwrap returns the Reason.
func (r *Refusal) Unwrap() error { return r.Reason }
