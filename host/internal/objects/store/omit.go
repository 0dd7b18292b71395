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

// maxGap is about how many unwanted values cost as much to move as another call does.
const maxGap = 8

// OmitValues lets the listing's entries come with fingerprints for values, for a reader that is likely to
// have seen them. Moving the values between processes is most of what a repeated list would cost.
//
// Fill reads at the revision that Scan read, and checks each fingerprint, so the list stays one snapshot.
// Reading the current values of those keys would mix revisions.
func (l *Listing) OmitValues() { l.omitsValues = true }

// Fingerprint is that of the entry's value, present or not.
func (e Entry) Fingerprint() cache.Fingerprint {
	if e.omitted != 0 {
		return e.omitted
	}
	return cache.FingerprintOf(e.Value)
}

// Size is that of the entry's value, present or not.
func (e Entry) Size() int { return len(e.Value) + e.omitted.Size() }

// Fill gives their values to entries that Scan has visited, in that order. It may run beside Scan.
func (l *Listing) Fill(ctx context.Context, entries []*Entry) error {
	lacking := slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return e.omitted == 0 })
	for len(lacking) > 0 {
		count := 1
		for count < len(lacking) && lacking[count].ordinal-lacking[count-1].ordinal <= maxGap {
			count++
		}
		if err := l.fillStretch(ctx, lacking[:count]); err != nil {
			return err
		}
		lacking = lacking[count:]
	}
	return nil
}

// fillStretch reads all from the first entry to the last.
func (l *Listing) fillStretch(ctx context.Context, lacking []*Entry) error {
	request, _ := l.request()
	request.Span = storage.Span{Start: lacking[0].Key, End: lacking[len(lacking)-1].Key + "\x00"}
	request.Revision, request.Exact = lacking[0].readAt, true
	query := cachefallback.Query{RangeRequest: request, Again: true}
	err := l.collection.backend.Select(ctx, query, func(page cache.Page) error {
		for _, item := range page.Items {
			if len(lacking) > 0 && item.Key == lacking[0].Key && cache.FingerprintOf(item.Value) == lacking[0].omitted {
				lacking[0].Value, lacking[0].omitted = item.Value, 0
				lacking = lacking[1:]
			}
		}
		return nil
	})
	switch {
	// Scan would start over on ErrFutureRevision.
	case errors.Is(err, storage.ErrCompacted), errors.Is(err, storage.ErrFutureRevision):
		return l.expired()
	case err == nil && len(lacking) > 0:
		return fmt.Errorf("%q changed between two readings of revision %d", lacking[0].Key, request.Revision)
	}
	return explain(err)
}
