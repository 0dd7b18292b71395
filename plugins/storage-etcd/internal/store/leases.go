package store

import (
	"context"
	"maps"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const (
	maxLeaseMarginSeconds = 60
	// maxWriteDelay is how much of a lease's margin is kept for the last write that uses it.
	maxWriteDelay = 5 * time.Second
	// maxLeaseWrites bounds the size of the one revision in which a lease's keys expire.
	maxLeaseWrites = 1000
)

// leases lets writes with the same TTL share a lease, since each grant is a write of its own. A
// lease outlasts the TTL by a margin, and is used only while the whole TTL is still left of it.
type leases struct {
	grant    func(ctx context.Context, seconds int64) (int64, error)
	now      func() time.Time
	granting chan struct{} // held by the one caller that may ask for a lease

	mu    sync.Mutex
	byTTL map[time.Duration]*lease
}

type lease struct {
	id       int64
	useUntil time.Time
	writes   int
}

func newLeases(grant func(context.Context, int64) (int64, error), now func() time.Time) *leases {
	return &leases{grant: grant, now: now, granting: make(chan struct{}, 1), byTTL: map[time.Duration]*lease{}}
}

// lasting returns a lease that will last for at least ttl.
func (l *leases) lasting(ctx context.Context, ttl time.Duration) (int64, error) {
	if id, ok := l.reuse(ttl); ok {
		return id, nil
	}
	select {
	case l.granting <- struct{}{}:
		defer func() { <-l.granting }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if id, ok := l.reuse(ttl); ok {
		return id, nil
	}

	seconds := int64((ttl-1)/time.Second) + 1
	marginSeconds := min(max(seconds/20, 1), maxLeaseMarginSeconds)
	margin := time.Duration(marginSeconds) * time.Second
	asked := l.now()
	id, err := l.grant(ctx, seconds+marginSeconds)
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.byTTL, func(_ time.Duration, old *lease) bool { return asked.After(old.useUntil) })
	l.byTTL[ttl] = &lease{id: id, useUntil: asked.Add(margin - min(margin/2, maxWriteDelay)), writes: 1}
	return id, nil
}

func (l *leases) reuse(ttl time.Duration) (int64, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	shared := l.byTTL[ttl]
	if shared == nil || shared.writes >= maxLeaseWrites || l.now().After(shared.useUntil) {
		return 0, false
	}
	shared.writes++
	return shared.id, true
}

// forget drops a lease that etcd no longer has.
func (l *leases) forget(ttl time.Duration, id int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if shared := l.byTTL[ttl]; shared != nil && shared.id == id {
		delete(l.byTTL, ttl)
	}
}

// TimeToLive implements storage.Store.
func (s *Store) TimeToLive(ctx context.Context, key string) (time.Duration, error) {
	var gone int64
	for {
		// A keys-only read leaves out the lease.
		response, err := s.read(ctx, &pb.RangeRequest{Key: []byte(key)})
		id := only(response).GetLease()
		if err != nil || id == 0 {
			return 0, err
		}
		if id == gone {
			return time.Second, nil // the key is being removed with its lease
		}
		left, err := s.etcd.LeaseTimeToLive(ctx, id)
		if err == nil && left.GrantedTTL > 0 {
			// etcd rounds down, and 0 would say that the key does not expire.
			return time.Duration(max(left.TTL, 0)+1) * time.Second, nil
		}
		if err != nil && !Is(err, rpctypes.ErrGRPCLeaseNotFound) {
			return 0, translate(ctx, err)
		}
		gone = id
	}
}
