package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/pool"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/repair"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// bitmaps implements allocator.Allocator.
type bitmaps struct {
	store    storage.Store
	fenceKey string
	// ranges has the CIDRs, the primary first, and then the node ports.
	ranges   []*repair.Range
	repairer *repair.Repairer
	logger   hclog.Logger
}

func newBitmaps(
	store storage.Store, layout *stored.Layout, spaces []bitmap.Space, report func(repair.Finding),
	logger hclog.Logger,
) *bitmaps {
	b := &bitmaps{store: store, fenceKey: layout.Root() + "ranges/epoch", logger: logger}
	var extents []string
	for _, space := range spaces {
		extents = append(extents, space.Extent)
	}
	fence := pool.Fence{Key: b.fenceKey, Ranges: strings.Join(extents, ",")}
	for i, space := range spaces {
		name := "servicenodeports"
		if space.Name != allocator.NodePort {
			name = []string{"serviceips", "secondaryserviceips"}[i]
		}
		b.ranges = append(b.ranges, &repair.Range{Pool: pool.New(store, space, layout.Root()+"ranges/"+name, fence)})
	}
	b.repairer = repair.New(repair.Options{
		Store: store, ServicePrefix: layout.Prefix("", "services"), Fence: fence, Ranges: b.ranges, Report: report,
		Logger: logger,
	})
	return b
}

func (b *bitmaps) Ranges(context.Context) ([]allocator.Range, error) {
	var ranges []allocator.Range
	for _, r := range b.ranges {
		ranges = append(ranges, r.Space.Range)
	}
	return ranges, nil
}

func (b *bitmaps) Fence(ctx context.Context) (storage.Guard, error) {
	item, _, err := b.store.Get(ctx, b.fenceKey)
	return storage.Guard{Key: b.fenceKey, Revision: item.Revision}, err
}

// share is the part of a call that falls to one range.
type share struct {
	*repair.Range
	// indexes and texts are the values' places in the call, and what it says there.
	indexes []int
	texts   []string

	offsets []uint64
	epoch   int64
	err     error
}

func (b *bitmaps) split(values []allocator.Value) []*share {
	var shares []*share
	for _, r := range b.ranges {
		s := &share{Range: r}
		for i, value := range values {
			if value.Range == r.Space.Name {
				s.indexes, s.texts = append(s.indexes, i), append(s.texts, value.Text)
			}
		}
		if len(s.indexes) > 0 {
			shares = append(shares, s)
		}
	}
	return shares
}

// inParallel lets the commits of several ranges overlap.
func inParallel(shares []*share, work func(*share)) {
	var others sync.WaitGroup
	for i, s := range shares {
		if i == len(shares)-1 {
			work(s)
		} else {
			others.Go(func() { work(s) })
		}
	}
	others.Wait()
}

func (b *bitmaps) Allocate(ctx context.Context, request allocator.Request) (allocator.Grant, error) {
	for i, value := range request.Values {
		if !slices.ContainsFunc(b.ranges, func(r *repair.Range) bool { return r.Space.Name == value.Range }) {
			return allocator.Grant{}, &allocator.Refusal{Index: i, Reason: allocator.ErrOutOfRange}
		}
	}
	shares := b.split(request.Values)
	var epoch int64
	// A grant has one epoch. If a raise falls between its shares, the earlier ones are taken anew.
	for pending := shares; len(pending) > 0; {
		inParallel(pending, func(s *share) {
			s.err = b.repairer.Use(ctx, s.Range, func() (err error) {
				s.offsets, s.epoch, err = s.Take(ctx, s.texts, request.DryRun)
				return err
			})
		})
		if err := firstError(shares); err != nil {
			if !request.DryRun {
				b.giveBack(ctx, shares)
			}
			return allocator.Grant{}, err
		}
		for _, s := range shares {
			epoch = max(epoch, s.epoch)
		}
		pending = slices.DeleteFunc(slices.Clone(shares), func(s *share) bool { return s.epoch == epoch })
	}

	values := slices.Clone(request.Values)
	for _, s := range shares {
		for i, index := range s.indexes {
			if s.texts[i] == "" {
				values[index].Text = s.Space.Text(s.offsets[i])
			}
		}
	}
	return allocator.Grant{Values: values, Fence: storage.Guard{Key: b.fenceKey, Revision: epoch}}, nil
}

// firstError returns a failure if there is one, and else the refusal that comes first in the request.
func firstError(shares []*share) error {
	var first *allocator.Refusal
	for _, s := range shares {
		refusal, refused := errors.AsType[*allocator.Refusal](s.err)
		switch {
		case refused && (first == nil || s.indexes[refusal.Index] < first.Index):
			first = &allocator.Refusal{Index: s.indexes[refusal.Index], Reason: refusal.Reason}
		case !refused && s.err != nil:
			return s.err
		}
	}
	if first == nil {
		return nil
	}
	return first
}

func (b *bitmaps) giveBack(ctx context.Context, shares []*share) {
	inParallel(shares, func(s *share) {
		if s.err != nil {
			return
		}
		if _, err := s.Amend(context.WithoutCancel(ctx), s.epoch, s.offsets, nil); err != nil {
			b.logger.Warn("could not give back part of a failed allocation; repair will collect it",
				"range", s.Space.Extent, "error", err)
		}
	})
}

func (b *bitmaps) Release(ctx context.Context, epoch int64, values []allocator.Value) error {
	shares := b.split(values)
	inParallel(shares, func(s *share) {
		s.err = b.repairer.Use(ctx, s.Range, func() error {
			var free []uint64
			for _, text := range s.texts {
				if offset, ok := s.Space.Offset(text); ok && !s.Shared(offset) {
					free = append(free, offset)
				}
			}
			_, err := s.Amend(ctx, epoch, free, nil)
			return err
		})
	})
	return firstError(shares)
}
