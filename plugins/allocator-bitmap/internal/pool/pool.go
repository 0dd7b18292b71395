// Package pool keeps one range's bitmap in storage, shared with other hosts.
//
// A change is a compare-and-swap of the whole bitmap, guarded by the epoch. Changes that arrive
// during one commit share the next. The copy in memory is only a guess that saves a read: no answer
// leaves until a commit has confirmed it, or it was computed from a read made after the question.
//
// A bitmap's size is bounded, so every write uses a full store's reserve. Deleted Services then give
// their values back, and the host can start and keep its own Service.
package pool

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/codec"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// batchTimeout keeps a storage call that hangs from holding up all later batches.
const batchTimeout = 30 * time.Second

// ErrUnsound means that the stored bitmap is lost, damaged or of another range, or that the epoch
// belongs to other ranges. Nothing was changed.
var ErrUnsound = errors.New("the stored bitmap needs repair")

// Fence is the key whose revision is the epoch.
type Fence struct {
	Key string
	// Ranges names all of this host's ranges, in order. The key holds it while their bitmaps are in force.
	Ranges string
}

// Pool is one range.
type Pool struct {
	Space bitmap.Space
	Key   string

	store storage.Store
	fence Fence

	mu      sync.Mutex
	queue   []*job
	running bool

	// These belong to the goroutine that is running.
	random *rand.Rand
	known  *state
}

type state struct {
	taken           *bitmap.Bitmap
	revision, epoch int64
}

// change edits a bitmap that is current in epoch. It may run several times, and only the last counts.
type change func(taken *bitmap.Bitmap, epoch int64)

type job struct {
	ctx    context.Context
	change change
	done   chan error
}

// New returns the pool that is stored at key. It does no I/O.
func New(store storage.Store, space bitmap.Space, key string, fence Fence) *Pool {
	return &Pool{
		Space: space, Key: key, store: store, fence: fence, random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
	}
}

// Decode returns the bitmap in a stored value, or ErrUnsound.
func (p *Pool) Decode(value []byte) (*bitmap.Bitmap, error) {
	taken, intact, _ := codec.DecodeAllocation(value)
	if !intact || taken.Space() != p.Space {
		return nil, fmt.Errorf("%s: %w", p.Key, ErrUnsound)
	}
	return taken, nil
}

// apply returns when the change is durable. After an error, its results must not be read.
func (p *Pool) apply(ctx context.Context, edit change) error {
	next := &job{ctx: ctx, change: edit, done: make(chan error, 1)}
	p.mu.Lock()
	p.queue = append(p.queue, next)
	if !p.running {
		p.running = true
		go p.run()
	}
	p.mu.Unlock()
	select {
	case err := <-next.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Pool) run() {
	for {
		p.mu.Lock()
		batch := slices.DeleteFunc(p.queue, func(j *job) bool { return j.ctx.Err() != nil })
		p.queue, p.running = nil, len(batch) > 0
		p.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		err := p.commit(batch)
		if err != nil {
			p.known = nil
		}
		for _, j := range batch {
			j.done <- err
		}
	}
}

// commit tries again only after a failed comparison, which surely changed nothing.
func (p *Pool) commit(batch []*job) error {
	ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
	defer cancel()
	for fresh := p.known == nil; ; fresh = true {
		if p.known == nil {
			if err := p.load(ctx); err != nil {
				return err
			}
		}
		next, epoch := p.known.taken.Clone(), p.known.epoch
		for _, j := range batch {
			j.change(next, epoch)
		}
		if next.Equal(p.known.taken) {
			if fresh {
				return nil
			}
			p.known = nil
			continue
		}
		outcome, err := p.store.Commit(ctx, storage.Write{
			Key: p.Key, IfRevision: p.known.revision, Value: codec.EncodeAllocation(next),
			Guard: storage.Guard{Key: p.fence.Key, Revision: epoch}, UseReserve: true,
		})
		switch {
		case err != nil:
			return fmt.Errorf("saving %s: %w", p.Key, err)
		case outcome.Committed:
			p.known = &state{taken: next, revision: outcome.Revision, epoch: epoch}
			return nil
		case outcome.GuardFailed:
			p.known = nil
		default:
			if err := p.adopt(outcome.Current, epoch); err != nil {
				return err
			}
		}
	}
}

func (p *Pool) load(ctx context.Context) error {
	fence, _, err := p.store.Get(ctx, p.fence.Key)
	if err != nil {
		return fmt.Errorf("reading %s: %w", p.fence.Key, err)
	}
	// That rules out epoch 0 too, which would come again whenever the key was lost.
	if string(fence.Value) != p.fence.Ranges {
		return fmt.Errorf("%s is missing or of other ranges: %w", p.fence.Key, ErrUnsound)
	}
	item, _, err := p.store.Get(ctx, p.Key)
	if err != nil {
		return fmt.Errorf("reading %s: %w", p.Key, err)
	}
	return p.adopt(item, fence.Revision)
}

func (p *Pool) adopt(item storage.Item, epoch int64) error {
	taken, err := p.Decode(item.Value)
	p.known = &state{taken: taken, revision: item.Revision, epoch: epoch}
	return err
}
