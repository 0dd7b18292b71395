// Package history keeps etcd from answering out of another history than the one that has been shown.
//
// A Guard stands between the store and etcd. It notes the newest change that passes through, and lets
// nothing pass in a new process, or on a new connection, until it has found that change in etcd again.
// etcd keeps no mark of its own that would do: a restored or copied member can have the old cluster's ID
// and term, and any revision.
package history

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

// refusalLasts is how long a failed check answers for the calls that follow it.
const refusalLasts = 100 * time.Millisecond

// Network is an etcd that can be exchanged while the process lives.
type Network interface {
	// Epoch rises with each new connection, and with each answer from another etcd cluster.
	Epoch() int64
	// During makes the calls with ctx fail, and not be sent, once that epoch has ended.
	During(ctx context.Context, epoch int64) context.Context
	// Agree fails unless all endpoints lead to one etcd cluster, whose answers are then accepted.
	Agree(ctx context.Context) error
}

// Guard is a store.Etcd.
type Guard struct {
	etcd store.Etcd
	// network is nil for the embedded etcd.
	network Network
	// direct is the store without the guard, for the guard's own calls.
	direct     *store.Store
	witness    *continuity.Witness
	logger     hclog.Logger
	name       string
	prefix     storage.Span
	clusterKey string

	// alive ends at Close, which waits for work.
	alive context.Context
	stop  context.CancelFunc
	work  sync.WaitGroup

	// doubts counts the reasons for a check other than a new epoch.
	doubts atomic.Int64
	// latest is replaced under mu.
	mu     sync.Mutex
	latest atomic.Pointer[check]
	// cluster is the identity of the store that is being served, once it has one.
	cluster atomic.Pointer[string]
	// shown is the highest revision that has passed. Those below floor belong to a history that is lost.
	shown, floor atomic.Int64
	catchingUp   atomic.Bool
}

// check is one look at etcd. err and endedAt are set before done is closed.
type check struct {
	epoch, doubts int64
	done          chan struct{}
	err           error
	endedAt       time.Time
}

// New guards etcd, whose kind is name. The first check waits for the first call about more than the host's
// own keys, since the host may yet refuse this process. Close closes etcd too.
func New(etcd store.Etcd, name string, env plugin.Env) *Guard {
	g := &Guard{
		etcd: etcd, direct: store.New(etcd, time.Now), witness: continuity.New(env), logger: env.Logger, name: name,
		prefix: storage.Prefix(env.StoragePrefix + "/"), clusterKey: continuity.ClusterKey(env.StoragePrefix),
	}
	g.network, _ = etcd.(Network)
	g.alive, g.stop = context.WithCancel(context.Background())
	return g
}

// Close implements store.Etcd.
func (g *Guard) Close() error {
	g.mu.Lock()
	g.stop()
	g.mu.Unlock()
	g.work.Wait()
	g.witness.Close()
	return g.etcd.Close()
}

// Recheck checks again, against all that the plugin's last process has shown by now.
func (g *Guard) Recheck(ctx context.Context) error {
	g.doubts.Add(1)
	_, err := g.passed(ctx)
	return err
}

// hostsOwn reports whether a key is one of those that the host keeps beside the objects.
func (g *Guard) hostsOwn(key []byte) bool {
	return strings.HasPrefix(string(key), g.prefix.Start+"bulkhead/")
}

func (g *Guard) epoch() int64 {
	if g.network == nil {
		return 0
	}
	return g.network.Epoch()
}

func (g *Guard) during(ctx context.Context, c *check) context.Context {
	if g.network == nil {
		return ctx
	}
	return g.network.During(ctx, c.epoch)
}

func (g *Guard) outdated(c *check) bool { return c.epoch != g.epoch() || c.doubts != g.doubts.Load() }

// passed returns a check that has passed and still holds, or why none did.
func (g *Guard) passed(ctx context.Context) (*check, error) {
	c := g.latest.Load()
	for {
		if c != nil {
			select {
			case <-c.done:
			case <-ctx.Done():
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if c.err == nil && !g.outdated(c) {
				return c, nil
			}
			if c.err != nil && !g.outdated(c) && time.Since(c.endedAt) < refusalLasts {
				return nil, c.err
			}
		}
		if c = g.after(c); c == nil {
			return nil, errors.New("the plugin is stopping")
		}
	}
}

// after returns the check that follows one which has ended. It runs on its own, because a caller that gives
// up must not cut short the raising of the revision.
func (g *Guard) after(ended *check) *check {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.alive.Err() != nil {
		return nil
	}
	if c := g.latest.Load(); c != ended {
		return c
	}
	c := &check{epoch: g.epoch(), doubts: g.doubts.Load(), done: make(chan struct{})}
	g.latest.Store(c)
	g.work.Go(func() {
		defer close(c.done)
		c.err = g.verify(g.during(g.alive, c))
		c.endedAt = time.Now()
		if errors.As(c.err, new(refusal)) && (ended == nil || !errors.As(ended.err, new(refusal))) {
			g.logger.Error("refusing to serve from etcd", "cause", c.err)
		}
	})
	return c
}

// refusal is the failure of a check that only an operator can put right.
type refusal struct{ error }
