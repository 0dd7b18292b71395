package space

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// settleTime is the history that no compaction here takes, so that watchers which keep up go on.
	settleTime = 2 * time.Second
	// needLasts keeps a refusal in mind until the history before it has settled.
	needLasts = 2 * settleTime
	// reminderInterval paces the compactions that forget nothing.
	reminderInterval = 3 * time.Second

	// pageBytes is the least that a backend frees.
	pageBytes       = 4 << 10
	minGarbageBytes = 256 << 10
	// assumedQuotaBytes scales the thresholds of a store that tells no quota.
	assumedQuotaBytes = 2 << 30
)

// need is how badly a store wants room. The greater it is, the less a compaction has to free.
type need int

const (
	calm need = iota
	// crowded still takes any write.
	crowded
	// full may refuse an ordinary write.
	full
	// starved has refused one from its reserve.
	starved
)

func (k *Keeper) needOf(usage storage.Usage) need {
	refused, room := k.refused.Swap(false), usage.Quota-usage.Used
	switch {
	case k.starved.Swap(false):
		return starved
	case refused, usage.Quota == 0 && k.owed.Load() > 0, usage.Quota > 0 && room < storage.MaxValueBytes:
		return full
	case room < usage.Quota/32 && usage.Quota > 0:
		return crowded
	}
	return calm
}

// reclaimer is what one pass leaves to the next.
type reclaimer struct {
	// need is the greatest that was felt lately, and felt is when.
	need need
	felt time.Time
	// seen has the revisions of the last few passes, oldest first.
	seen     []sighting
	garbage  garbage
	reminded time.Time
}

type sighting struct {
	revision int64
	at       time.Time
}

// settled returns the latest revision that is settleTime old, or 0.
func (r *reclaimer) settled(current int64) int64 {
	if len(r.seen) > 0 && current < r.seen[len(r.seen)-1].revision {
		r.seen, r.garbage = nil, garbage{} // The store has gone back in time.
	}
	r.seen = append(r.seen, sighting{current, time.Now()})
	for len(r.seen) > 1 && time.Since(r.seen[1].at) >= settleTime {
		r.seen = r.seen[1:]
	}
	if time.Since(r.seen[0].at) < settleTime {
		return 0
	}
	return r.seen[0].revision
}

// reclaim reports whether the store is short of room.
func (k *Keeper) reclaim(ctx context.Context, now need, usage storage.Usage) (bool, error) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	default:
		return now != calm, nil // An operator is compacting.
	}
	r := &k.reclaimer
	if now >= r.need || time.Since(r.felt) > needLasts {
		r.need, r.felt = now, time.Now()
	}
	if r.need == calm {
		r.seen = nil
		return false, nil
	}
	return true, k.compactOldest(ctx, cmp.Or(usage.Quota, assumedQuotaBytes))
}

// compactOldest forgets as much history as frees a quarter of the quota, or less if that is worth its
// loss. The writes that go on in a full store always leave a little garbage, which must not cost
// clients their history at every pass.
func (k *Keeper) compactOldest(ctx context.Context, quota int64) error {
	r, g := &k.reclaimer, &k.reclaimer.garbage
	current, err := k.store.Revision(ctx)
	if err != nil {
		return err
	}
	limit := k.holds.limit(r.settled(current))
	if limit == 0 {
		return nil
	}
	if err := g.count(ctx, k.store, k.span, limit, max(quota/4, storage.MaxValueBytes)); err != nil {
		return fmt.Errorf("reading the history: %w", err)
	}
	worthwhile := g.bytes >= max(quota/64, minGarbageBytes) ||
		r.need >= full && g.deleted >= pageBytes || r.need == starved && g.bytes >= pageBytes
	switch {
	case worthwhile && g.last <= limit:
		k.census.keepUp(ctx)
		if err := k.store.Compact(ctx, g.last); err != nil {
			return fmt.Errorf("compacting to revision %d: %w", g.last, err)
		}
		k.logger.Info("compacted the history early, since the store is short of room",
			"revision", g.last, "freed", Bytes(g.bytes))
		*g = garbage{floor: g.last, counted: g.counted}
		r.need = calm
	case r.need >= full && time.Since(r.reminded) >= reminderInterval:
		// This has a backend finish what an earlier compaction left undone, such as clearing etcd's alarm.
		r.reminded = time.Now()
		return k.store.Compact(ctx, g.floor)
	}
	return nil
}
