package sealing

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

const (
	// inFlight commits at once let a backend share its syncs.
	inFlight = 16
	// stepItems are resealed between two reports, and two looks at the store's room.
	stepItems = 64
	// A pass doubles what its objects take, so from this percentage of the quota on it drops the history.
	crowdedPercent = 90
)

var errLeftBehind = errors.New("some objects could not be resealed")

// pass reseals the stale values under one prefix. It changes no object, and can be cut off anywhere.
type pass struct {
	*Keeper
	// unread is what is left of the prefix.
	unread      storage.Span
	done, total int
	report      func(done, total int)

	mu sync.Mutex
	// written counts the bytes since the history was last dropped.
	written int64
	exposed bool
	// tooLarge is a key whose sealed value the store refused.
	tooLarge string
}

func (p *pass) run(ctx context.Context) error {
	err := p.Keys.Store.Range(ctx, storage.RangeRequest{Span: p.unread, Limit: 1}, func(page storage.Page) error {
		p.total += len(page.Items) + int(page.Remaining)
		return nil
	})
	for again := err == nil; again; again = errors.Is(err, storage.ErrCompacted) {
		err = p.Keys.Store.Range(ctx, storage.RangeRequest{Span: p.unread}, func(page storage.Page) error {
			for start := 0; start < len(page.Items); start += stepItems {
				if err := p.step(ctx, page.Items[start:min(start+stepItems, len(page.Items))]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	p.report(p.done, p.done)
	if p.tooLarge != "" {
		return fmt.Errorf("%w: sealed, the one at %q is too large for the store; make it smaller",
			errLeftBehind, p.tooLarge)
	}
	return nil
}

func (p *pass) step(ctx context.Context, items []storage.Item) error {
	err := p.resealAll(ctx, items)
	if full := errors.Is(err, storage.ErrFull); p.written > 0 && (full || err == nil && p.crowded(ctx)) {
		if err := p.Compact(ctx); err != nil {
			return fmt.Errorf("making room to reseal: %w", err)
		}
		p.written = 0
		return p.step(ctx, items)
	}
	if p.exposed {
		p.exposed, err = false, errors.Join(err, p.amend(ctx, func(r *record) { r.Exposed = true }))
	}
	if err != nil {
		return err
	}
	p.unread, p.done = p.unread.After(items[len(items)-1].Key), p.done+len(items)
	p.report(p.done, max(p.done, p.total))
	return nil
}

// crowded is false until a compaction would free enough to be worth it.
func (p *pass) crowded(ctx context.Context) bool {
	usage, err := storage.UsageOf(ctx, p.Keys.Store)
	return err == nil && usage.Quota > 0 && usage.Used > usage.Quota/100*crowdedPercent && p.written > usage.Quota/50
}

func (p *pass) resealAll(ctx context.Context, items []storage.Item) error {
	var commits errgroup.Group
	commits.SetLimit(inFlight)
	for _, item := range items {
		commits.Go(func() error { return p.reseal(ctx, item) })
	}
	return commits.Wait()
}

func (p *pass) reseal(ctx context.Context, item storage.Item) error {
	for key := item.Key; item.Revision != 0; {
		opened, stale, err := p.Open(ctx, key, item.Value)
		if errors.Is(err, ErrClosed) {
			return err
		}
		if err != nil || !stale {
			return nil //nolint:nilerr // No key would open a damaged value.
		}
		write := storage.Write{Key: key, IfRevision: item.Revision}
		if write.TTL, err = p.Keys.Store.TimeToLive(ctx, key); err != nil {
			return err
		}
		if write.Value, err = p.Seal(ctx, key, opened); err != nil {
			return err
		}
		outcome, err := p.Keys.Store.Commit(ctx, write)
		if tooLarge := errors.Is(err, storage.ErrTooLarge); tooLarge || outcome.Committed {
			p.count(write, item.Value, tooLarge)
			return nil
		}
		if err != nil {
			return fmt.Errorf("resealing %q: %w", key, err)
		}
		item = outcome.Current
	}
	return nil
}

func (p *pass) count(write storage.Write, replaced []byte, tooLarge bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if tooLarge {
		p.tooLarge = write.Key
		return
	}
	p.written += int64(len(write.Value))
	p.exposed = p.exposed || !stored.IsSealed(replaced) && p.Layout.PrefixOf(write.Key) == p.secrets
}
