package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/cachefallback"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Skim lets the listing's entries come without their values, for a reader that is likely to have
// seen them. Moving the values between processes is most of what a repeated list would cost.
func (l *Listing) Skim() { l.skims = true }

// Fingerprint is that of the entry's value, present or not.
func (e Entry) Fingerprint() cache.Fingerprint {
	if e.skimmed != 0 {
		return e.skimmed
	}
	return cache.FingerprintOf(e.Value)
}

// Size is that of the entry's value, present or not.
func (e Entry) Size() int { return len(e.Value) + e.skimmed.Size() }

// Fill gives their values to entries that Scan has visited, in that order. It may run beside Scan.
func (l *Listing) Fill(ctx context.Context, entries []*Entry) error {
	lacking := slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return e.skimmed == 0 })
	if len(lacking) == 0 {
		return nil
	}
	request, _ := l.collection.delegate(&l.filter)
	request.Span = storage.Span{Start: lacking[0].Key, End: lacking[len(lacking)-1].Key + "\x00"}
	request.Revision, request.Exact = lacking[0].readAt, true
	err := l.collection.backend.Select(ctx, cachefallback.Query{RangeRequest: request, Again: true}, func(page cache.Page) error {
		for _, item := range page.Items {
			if len(lacking) > 0 && item.Key == lacking[0].Key && cache.FingerprintOf(item.Value) == lacking[0].skimmed {
				lacking[0].Value, lacking[0].skimmed = item.Value, 0
				lacking = lacking[1:]
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, storage.ErrCompacted), errors.Is(err, storage.ErrFutureRevision): // Scan would start over on the latter.
		return l.expired()
	case err == nil && len(lacking) > 0:
		return fmt.Errorf("%q changed between two readings of revision %d", lacking[0].Key, request.Revision)
	}
	return explain(err)
}
