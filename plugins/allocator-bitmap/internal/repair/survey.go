package repair

import (
	"context"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/codec"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// survey gives each task its plan, from its bitmap and the Services as they were at revision.
func (r *Repairer) survey(ctx context.Context, tasks []*task, revision int64) error {
	for _, t := range tasks {
		t.revision, t.recorded, t.sound = 0, bitmap.New(t.Space), false
		err := r.read(ctx, storage.Single(t.Key), revision, func(item storage.Item) {
			t.revision = item.Revision
			if taken, intact, err := codec.DecodeAllocation(item.Value); err == nil {
				t.recorded, t.sound = taken.Within(t.Space), intact && taken.Space() == t.Space
			}
		})
		if err != nil {
			return err
		}
	}

	var services []codec.Service
	complete := true
	err := r.read(ctx, storage.Prefix(r.ServicePrefix), revision, func(item storage.Item) {
		service, err := codec.DecodeService(item.Value)
		if err != nil {
			complete = false
			r.Logger.Warn("a stored Service can't be read, so no leaked value is freed until it is deleted",
				"key", item.Key, "error", err)
			return
		}
		services = append(services, service)
	})
	if err != nil {
		return err
	}

	for _, t := range tasks {
		var before map[uint64]int
		if t.due && complete {
			before = t.unused
		}
		// The first address is the kubernetes Service's, which can take no other. A host that died
		// while creating it may never stay up for the usual number of passes.
		if complete && !t.passed && t.Range == r.Ranges[0] && t.Space.Name != allocator.NodePort {
			before = map[uint64]int{0: passesBeforeFreeing - 1}
		}
		t.plan = compare(t.recorded, services, before)
		if t.Range == r.Ranges[0] {
			r.findRangeless(&t.plan, services)
		}
	}
	return nil
}

func (r *Repairer) findRangeless(p *plan, services []codec.Service) {
	ranged := func(value allocator.Value) bool {
		return slices.ContainsFunc(r.Ranges, func(known *Range) bool { return known.Space.Name == value.Range })
	}
	for _, service := range services {
		for _, value := range service.Values {
			if !ranged(value) {
				p.add(Invalid, Finding{Value: value, Service: service})
			}
		}
	}
}

func (r *Repairer) read(ctx context.Context, span storage.Span, revision int64, each func(storage.Item)) error {
	err := r.Store.Range(ctx, storage.RangeRequest{Span: span, Revision: revision}, func(page storage.Page) error {
		for _, item := range page.Items {
			each(item)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("reading %s: %w", span.Start, err)
	}
	return nil
}
