package history

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// proofDelay is how long a revision may go without a proof before the guard looks for one. The cacher's
	// watch brings nearly all of them much sooner.
	proofDelay    = 250 * time.Millisecond
	replayTimeout = 30 * time.Second
)

func (g *Guard) noteChange(change proof) {
	g.witness.Note(change.revision, change.encode())
	raiseTo(&g.shown, change.revision)
}

func (g *Guard) noteRevision(revision int64) {
	g.witness.Note(revision, nil)
	raiseTo(&g.shown, revision)
	if revision > g.witness.Proved() && !g.catchingUp.Load() && g.catchingUp.CompareAndSwap(false, true) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.alive.Err() == nil {
			g.work.Go(g.catchUp)
		}
	}
}

func raiseTo(highest *atomic.Int64, revision int64) {
	for known := highest.Load(); known < revision && !highest.CompareAndSwap(known, revision); {
		known = highest.Load()
	}
}

// noteUse has a new cluster's identity read as soon as the host may have given it one.
func (g *Guard) noteUse(key []byte) {
	if g.cluster.Load() == nil && string(key) == g.clusterKey {
		g.doubts.Add(1)
	}
}

// catchUp extends the proof over revisions that were shown with no change of theirs, as by a read or a
// progress mark. A rewind to among them could not be told otherwise.
func (g *Guard) catchUp() {
	for {
		shown := g.shown.Load()
		if !retry.Sleep(g.alive, proofDelay) {
			return
		}
		if g.witness.Proved() < shown {
			ctx, cancel := context.WithTimeout(g.alive, replayTimeout)
			_ = g.do(ctx, g.extendProof) // It is tried again.
			cancel()
		}
		g.catchingUp.Store(false)
		if g.witness.Proved() >= g.shown.Load() || !g.catchingUp.CompareAndSwap(false, true) {
			return
		}
	}
}

func (g *Guard) extendProof(ctx context.Context) error {
	point := g.witness.Point()
	last, known := decodeProof(point.Proof)
	err := storage.ErrCompacted
	if known {
		err = g.replay(ctx, point.Proved, point.Shown, func(event storage.Event) { last = proofOfEvent(event) })
	}
	if errors.Is(err, storage.ErrCompacted) {
		last, err = proof{revision: point.Shown}, nil
	}
	if err == nil {
		g.witness.Note(point.Shown, last.encode())
	}
	return err
}

// replay visits the changes below the storage prefix between two revisions that etcd has reached.
func (g *Guard) replay(ctx context.Context, after, upTo int64, visit func(storage.Event)) error {
	if after >= upTo {
		return nil
	}
	watcher, err := g.direct.Watch(ctx, storage.WatchRequest{Span: g.prefix, After: after})
	if err != nil {
		return err
	}
	defer watcher.Close()
	watcher.RequestProgress(upTo)
	for after < upTo {
		batch, err := watcher.Next()
		if err != nil {
			return err
		}
		for _, event := range batch.Events {
			if event.Revision <= upTo {
				visit(event)
			}
		}
		after = batch.Revision
	}
	return nil
}
