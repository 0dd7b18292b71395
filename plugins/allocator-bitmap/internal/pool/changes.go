package pool

import (
	"context"
	"slices"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// Take allocates all the values or, with a *allocator.Refusal, none. An empty text asks for any. It
// returns their offsets, and the epoch that they were taken under.
func (p *Pool) Take(ctx context.Context, texts []string, dryRun bool) ([]uint64, int64, error) {
	offsets := make([]uint64, len(texts))
	var epoch int64
	var refusal error
	err := p.apply(ctx, func(taken *bitmap.Bitmap, current int64) {
		if dryRun {
			taken = taken.Clone()
		}
		epoch, refusal = current, p.take(taken, texts, offsets)
	})
	if err != nil {
		return nil, 0, err
	}
	return offsets, epoch, refusal
}

// take serves named values first, so that no pick lands on one of them.
func (p *Pool) take(taken *bitmap.Bitmap, texts []string, offsets []uint64) error {
	var done []uint64
	for _, named := range []bool{true, false} {
		for i, text := range texts {
			if named != (text != "") {
				continue
			}
			offset, reason := p.choose(taken, text)
			if reason != nil {
				taken.SetAll(done, false)
				return &allocator.Refusal{Index: i, Reason: reason}
			}
			taken.Set(offset, true)
			offsets[i], done = offset, append(done, offset)
		}
	}
	return nil
}

func (p *Pool) choose(taken *bitmap.Bitmap, text string) (uint64, error) {
	if text == "" {
		if offset, ok := taken.Pick(p.random); ok {
			return offset, nil
		}
		return 0, allocator.ErrFull
	}
	offset, ok := p.Space.Offset(text)
	switch {
	case !ok:
		return 0, allocator.ErrOutOfRange
	case taken.Has(offset):
		return 0, allocator.ErrTaken
	default:
		return offset, nil
	}
}

// Amend frees some values and records others, and reports whether it did: once epoch is over it does not.
func (p *Pool) Amend(ctx context.Context, epoch int64, free, record []uint64) (bool, error) {
	free, record = slices.Clone(free), slices.Clone(record) // The change may outlive the call.
	var applied bool
	err := p.apply(ctx, func(taken *bitmap.Bitmap, current int64) {
		applied = current == epoch
		if applied {
			taken.SetAll(free, false)
			taken.SetAll(record, true)
		}
	})
	return err == nil && applied, err
}
