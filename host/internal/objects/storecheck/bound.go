package storecheck

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// Interval is how often a host reads its store's identity, when no write makes it.
	Interval = time.Second
	// followTimeout keeps a call that a broken link has swallowed from ending those readings.
	followTimeout = 10 * time.Second
)

// BindOptions configure Bind.
type BindOptions struct {
	Keys storecopy.Keyspace
	Dir  *datadir.Dir
	// Backend describes the store that Keys leads to at the moment, and whether one process owns it.
	Backend func() (backend datadir.Backend, exclusive bool)
	// CheckKeys, if set, may refuse the store in Admit, before anything is written to it.
	CheckKeys func(ctx context.Context, private bool) error
	// End is told of a store that is fenced or another cluster's. It must not block.
	End    func(error)
	Logger hclog.Logger
}

// Bound is a running host's store, held to one cluster.
//
// In a shared store every write is guarded by the cluster's permit, so none is acknowledged once the
// store has been fenced, emptied or swapped. A store with no cluster may be in the middle of a restore,
// so calls fail until the cluster is back. An exclusive store can change only with its process: see Vet.
type Bound struct {
	storage.Store
	options BindOptions

	standing atomic.Pointer[standing]
	// reviewing orders the changes of standing.
	reviewing chan struct{}
	// recorded is what Settle last put in the data directory.
	recorded placement
}

type placement struct {
	backend datadir.Backend
	cluster datadir.Cluster
}

// standing is what the host last made of its store.
type standing struct {
	// held is the latest identity to have been accepted, and permit guards the writes under it.
	held    storecopy.Identity
	permit  storage.Guard
	shared  bool
	refusal error
	// period ends when the store comes to be refused, or ceases to be.
	period    context.Context
	endPeriod context.CancelFunc
}

// Bind touches neither the store nor the directory. Admit must come before the first call.
func Bind(options BindOptions) *Bound {
	b := &Bound{Store: options.Keys.Store, options: options, reviewing: make(chan struct{}, 1)}
	first := &standing{permit: options.Keys.Unchanged(storecopy.Identity{})}
	first.period, first.endPeriod = context.WithCancel(context.Background())
	b.standing.Store(first)
	return b
}

// Cluster is the ID of the cluster that is served.
func (b *Bound) Cluster() string { return b.standing.Load().held.ID }

// Shared reports whether other hosts can reach the store.
func (b *Bound) Shared() bool { return b.standing.Load().shared }

// Admit checks the store at a start and, if it passes, gives it an identity where it has none. private is
// the plugin's word that only Bulkhead can have written the store.
func (b *Bound) Admit(ctx context.Context, private bool) error {
	backend, exclusive := b.options.Backend()
	found, err := Admit(ctx, b.options.Keys, backend, b.options.Dir)
	if err == nil && b.options.CheckKeys != nil {
		err = b.options.CheckKeys(ctx, private)
	}
	if err != nil {
		return err
	}
	if record, _ := datadir.Read(b.options.Dir.Path()); record.Cluster.ID != "" && found.Revision == 0 {
		// No cache is filled yet, and the operator may have raised the revision with the store's own tools.
		if err := b.outrun(ctx, b.options.Keys); err != nil {
			b.options.Logger.Warn("clients may hold revisions that the store has lost", "error", err)
		}
	}
	first := *b.standing.Load()
	first.held, first.permit = found, b.options.Keys.Unchanged(found)
	first.shared = !exclusive && !backend.Volatile()
	b.standing.Store(&first)
	if err := b.review(ctx); err != nil {
		return err
	}
	return b.complete(ctx)
}

// Vet checks the store of a storage process that is about to take charge. With sameCopy, even a
// newer copy of the cluster is refused.
func (b *Bound) Vet(ctx context.Context, store storage.Store, backend datadir.Backend, sameCopy bool) error {
	held := b.standing.Load().held
	keys := storecopy.Keyspace{Store: store, Prefix: b.options.Keys.Prefix}
	found, err := inspect(ctx, keys)
	if err != nil {
		return fmt.Errorf("%s: %w", backend, err)
	}
	wrong := compare(held.Cluster, found)
	if wrong == nil && sameCopy && (found.Since != held.Since || rewound(held, found)) {
		wrong = &objection{"holds another copy of cluster " + found.ID, "restart the server to follow it"}
	}
	if wrong != nil {
		return wrong.of(backend, b.options.Dir.Path())
	}
	if rewound(held, found) {
		return b.outrun(ctx, keys)
	}
	// A plugin may put off its check of the history until it is asked for more than the identity.
	_, err = keys.Revision(ctx)
	return err
}

// complete gives the store the identity and the permit that it lacks. A full store must still be served,
// to be emptied, so it goes without until there is room.
func (b *Bound) complete(ctx context.Context) error {
	if _, err := b.confirm(ctx); err != nil {
		return err
	}
	keys, now := b.options.Keys, b.standing.Load()
	if now.held.Revision != 0 && (!now.shared || now.permit.Key != keys.IdentityKey()) {
		return nil
	}
	identity, err := keys.Found(ctx, now.held)
	if err == nil && now.shared && compare(now.held.Cluster, identity) == nil {
		err = keys.IssuePermit(ctx, identity)
	}
	if err != nil && !errors.Is(err, storage.ErrFull) && !errors.Is(err, storage.ErrOutcomeUnknown) {
		return err
	}
	return b.review(ctx)
}

// Settle records the cluster in the data directory. That comes after the store, so that a crash in
// between leaves a directory that takes what the store has. On a full disk it is left to Follow.
func (b *Bound) Settle(ctx context.Context) error {
	if err := b.complete(ctx); err != nil {
		return err
	}
	backend, exclusive := b.options.Backend()
	now := placement{backend, b.standing.Load().held.Cluster}
	if backend.Volatile() || now == b.recorded {
		return nil
	}
	err := b.options.Dir.Bind(backend, exclusive, now.cluster)
	if err == nil {
		b.recorded = now
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return nil
	}
	return err
}

// Follow repeats Settle until ctx ends, so that a host that writes nothing notices a change too.
func (b *Bound) Follow(ctx context.Context) {
	for retry.Sleep(ctx, Interval) {
		bounded, cancel := context.WithTimeout(ctx, followTimeout)
		if err := b.Settle(bounded); err != nil {
			b.options.Logger.Debug("could not confirm the cluster's identity", "error", err)
		}
		cancel()
	}
}

// While runs work for each period in which the store is served, until ctx ends.
func (b *Bound) While(ctx context.Context, work func(context.Context)) {
	for ctx.Err() == nil {
		now := b.standing.Load()
		during, cancel := context.WithCancel(ctx)
		disarm := context.AfterFunc(now.period, cancel)
		if now.refusal == nil {
			work(during)
		}
		<-during.Done()
		disarm()
		cancel()
	}
}
