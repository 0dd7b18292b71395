package suite_test

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/allocator/allocatortest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// ledger is an allocator that keeps only its epoch in the store. Two hosts share one.
type ledger struct {
	store  storage.Store
	ranges []allocator.Range
	flaw   string

	mu    sync.Mutex
	taken map[string]bool
}

func (l *ledger) Ranges(context.Context) ([]allocator.Range, error) { return l.ranges, nil }

func (l *ledger) Fence(ctx context.Context) (storage.Guard, error) {
	item, _, err := l.store.Get(ctx, "epoch")
	return storage.Guard{Key: item.Key, Revision: item.Revision}, err
}

func (l *ledger) members(name string) (texts []string) {
	i := slices.IndexFunc(l.ranges, func(r allocator.Range) bool { return r.Name == name })
	if i < 0 {
		return nil
	}
	if from, to, found := strings.Cut(l.ranges[i].Extent, "-"); found {
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		for port := first; port <= last; port++ {
			texts = append(texts, strconv.Itoa(port))
		}
		return texts
	}
	network := netip.MustParsePrefix(l.ranges[i].Extent)
	for address := network.Addr().Next(); network.Contains(address); address = address.Next() {
		texts = append(texts, address.String())
	}
	if name == allocator.IPv4 && l.flaw != "gives the broadcast address" {
		return texts[:len(texts)-1]
	}
	return texts
}

func canonical(text string) string {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.String()
	}
	return text
}

func (l *ledger) Allocate(ctx context.Context, request allocator.Request) (allocator.Grant, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken, values := maps.Clone(l.taken), slices.Clone(request.Values)
	if l.flaw == "keeps half a request" && !request.DryRun || l.flaw == "takes in a dry run" {
		taken = l.taken
	}
	for _, named := range []bool{true, false} {
		for i, value := range request.Values {
			if named != (value.Text != "") {
				continue
			}
			text, reason := pick(l.members(value.Range), taken, value.Text)
			if reason != nil {
				return allocator.Grant{}, &allocator.Refusal{Index: i, Reason: reason}
			}
			values[i].Text, taken[canonical(text)] = text, true
		}
	}
	if !request.DryRun {
		l.taken = taken
	}
	fence, err := l.Fence(ctx)
	return allocator.Grant{Values: values, Fence: fence}, err
}

func pick(members []string, taken map[string]bool, asked string) (text string, reason error) {
	free := slices.IndexFunc(members, func(member string) bool { return !taken[member] })
	switch {
	case members == nil || asked != "" && !slices.Contains(members, canonical(asked)):
		return "", allocator.ErrOutOfRange
	case taken[canonical(asked)]:
		return "", allocator.ErrTaken
	case asked != "":
		return asked, nil
	case free < 0:
		return "", allocator.ErrFull
	}
	return members[free], nil
}

func (l *ledger) Release(ctx context.Context, epoch int64, values []allocator.Value) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	fence, err := l.Fence(ctx)
	if fence.Revision == epoch || l.flaw == "ignores the epoch" {
		for _, value := range values {
			delete(l.taken, canonical(value.Text))
		}
	}
	return err
}

func runAllocatorSuite(t *testing.T, flaw string) {
	shared := map[storage.Store]*ledger{}
	allocatortest.Run(t, func(_ *testing.T, store storage.Store, ranges []allocator.Range) allocator.Allocator {
		if shared[store] == nil || flaw == "shares nothing between hosts" {
			shared[store] = &ledger{store: store, ranges: ranges, flaw: flaw, taken: map[string]bool{}}
		}
		return shared[store]
	})
}

func TestTheAllocatorSuitePassesNoFlaw(t *testing.T) { runAllocatorSuite(t, "") }

func TestTheAllocatorSuiteRejects(t *testing.T) {
	rejects(t, runAllocatorSuite,
		flaw{"shares nothing between hosts", "filling", "was not given out"},
		flaw{"gives the broadcast address", "named values", "asking for [{IPv4 10.0.0.3}]"},
		flaw{"keeps half a request", "all or nothing", "asking for [{NodePort 30004}"},
		flaw{"takes in a dry run", "dry run", allocator.ErrTaken.Error()},
		flaw{"ignores the epoch", "fence", "asking for [{NodePort 30000}]"},
	)
}
