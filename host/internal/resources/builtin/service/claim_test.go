package service

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// recorder grants whatever is named, and starts a new epoch with each call.
type recorder struct {
	calls []string
	epoch int64
}

func (r *recorder) Ranges(context.Context) ([]allocator.Range, error) {
	return []allocator.Range{{Name: allocator.IPv4, Extent: "10.0.0.0/24"}, {Name: allocator.NodePort, Extent: "1-9"}}, nil
}

func (r *recorder) note(call string) storage.Guard {
	r.calls = append(r.calls, call)
	r.epoch++
	return storage.Guard{Key: "epoch", Revision: r.epoch}
}

func (r *recorder) Allocate(_ context.Context, request allocator.Request) (allocator.Grant, error) {
	return allocator.Grant{Values: request.Values, Fence: r.note(fmt.Sprint("take ", request.Values))}, nil
}

func (r *recorder) Fence(context.Context) (storage.Guard, error) { return r.note("fence"), nil }

func (r *recorder) Release(_ context.Context, epoch int64, values []allocator.Value) error {
	r.note(fmt.Sprint("release ", epoch, values))
	return nil
}

func TestAClaimIsSettledUnderTheEpochThatGuardedIt(t *testing.T) {
	const (
		first    = `'clusterIP':'10.0.0.1','type':'NodePort','ports':[{'nodePort':1}]`
		second   = `'type':'NodePort','ports':[{'nodePort':2}]`
		external = `'type':'ExternalName','ports':[{'nodePort':1}]`
		both     = "[{IPv4 10.0.0.1} {NodePort 1}]"
	)
	for _, c := range []struct {
		name, old, next string
		fate            store.Fate
		want            []string
	}{
		{"create", "", first, store.Committed, []string{"take " + both}},
		{"failed create", "", first, store.NotCommitted, []string{"take " + both, "release 1 " + both}},
		{"doubtful create", "", first, store.Unknown, []string{"take " + both}},
		{"change", first, second, store.Committed, []string{"take [{NodePort 2}]", "release 1 [{NodePort 1}]"}},
		{"failed change", first, second, store.NotCommitted, []string{"take [{NodePort 2}]", "release 1 [{NodePort 2}]"}},
		{"doubtful change", first, second, store.Unknown, []string{"take [{NodePort 2}]"}},
		{"values kept", first, first, store.Committed, nil},
		{"removal", first, "", store.Committed, []string{"fence", "release 1 " + both}},
		{"failed removal", first, "", store.NotCommitted, []string{"fence"}},
		{"doubtful removal", first, "", store.Unknown, []string{"fence"}},
		{"an ExternalName's ports are not its own to free", external, "", store.Committed, nil},
		{"nor to keep", external, first, store.Committed, []string{"take " + both}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var old, next runtime.Object
			if c.old != "" {
				old = parse(t, c.old)
			}
			if c.next != "" {
				next = parse(t, c.next)
			}
			r := &recorder{}
			addresses := NewAddresses(Options{Allocator: r, Plugin: runningPlugin(), Logger: hclog.NewNullLogger()})
			claim, err := addresses.Claim(t.Context(), next, old, false)
			if err != nil {
				t.Fatal(err)
			}
			if claim.Settle != nil {
				claim.Settle(t.Context(), c.fate)
			}
			if !slices.Equal(r.calls, c.want) || (claim.Guard.Revision == 1) != (c.want != nil) {
				t.Errorf("got calls %q under guard %v, want %q", r.calls, claim.Guard, c.want)
			}
		})
	}
}
