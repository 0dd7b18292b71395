package sealing

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// lookInterval is how often a keeper sees whether the key for Secrets has changed. That takes no I/O.
	lookInterval = 250 * time.Millisecond
	// reviewInterval is how often it reads the record, which goes back in time if the store does.
	reviewInterval = time.Minute
	// waryReviews follow a change of the key, and read the Secrets too. They find a write that the store applied
	// after its host had given up on it, or had died.
	waryReviews = 2
	// A try may end in a compaction, so failed ones grow far apart.
	firstRetry, lastRetry = 2 * time.Second, time.Hour
)

// Hosts is what a Keeper needs of the hosts that share the keyring.
type Hosts interface {
	// AwaitUpgrade returns once no server is alive that could not open the keyring's values.
	AwaitUpgrade(ctx context.Context) error
	// Begin gives the ring its first sealing key, unless it has one.
	Begin(ctx context.Context) error
	// AwaitKey returns once every host seals with the key that this one does.
	AwaitKey(ctx context.Context) error
	// Declare tells the other hosts whether this one seals Secrets with the keyring, by its own setting.
	Declare(seals bool)
	// Sealers names the other live hosts that do.
	Sealers(ctx context.Context) ([]string, error)
}

// Keeper brings the stored Secrets under the keyring's current key, and then removes all trace of those
// that were in the clear. Each step is recorded or can be repeated, so any host finishes what one began.
type Keeper struct {
	*Sealer
	Hosts Hosts
	// Compact drops the history, and rewrites the store's files.
	Compact func(ctx context.Context) error
	Logger  hclog.Logger

	// busy is true during a pass, which tells in progress how far it is.
	busy     atomic.Bool
	progress atomic.Pointer[[2]int]
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	backoff := retry.Backoff{First: firstRetry, Max: lastRetry}
	var (
		settled aim
		at      time.Time
		wary    int
		others  agreement
	)
	defer k.Hosts.Declare(false)
	for ctx.Err() == nil {
		_, hasKey := k.currentKey()
		due := hasKey && time.Since(at) > reviewInterval
		// Nothing is unsealed on old news.
		if err := k.agree(ctx, &others, due || k.aim() != settled || k.late.Load()); err != nil {
			k.Logger.Debug("could not tell whether another host seals Secrets", "error", err)
			retry.Sleep(ctx, askInterval)
			continue
		}
		next, late := k.aim(), k.late.Swap(false)
		if late || next != settled && !at.IsZero() {
			wary, at = waryReviews+1, time.Time{}
		}
		if next != settled || due || late {
			if err := k.settle(ctx, next, next != settled || wary > 0); err != nil && ctx.Err() == nil {
				k.Logger.Warn("the stored Secrets are not all sealed yet, or their traces remain", "error", err)
				backoff.Wait(ctx)
				continue
			}
			settled, at, wary = next, time.Now(), max(wary-1, 0)
			k.noted.Clear()
			backoff.Reset()
		}
		retry.Sleep(ctx, lookInterval)
	}
	return nil
}

// aim is what Secrets are written with.
type aim struct {
	label string
	// configured is true if the EncryptionConfiguration decides. As on kube-apiserver, a change to that
	// rewrites nothing by itself.
	configured bool
}

func (k *Keeper) aim() aim {
	p := k.Providers()
	return aim{k.writesWith(p, k.secrets), k.ruleFor(p, k.secrets) != nil}
}

// settle takes the record's word unless it doubts, since a server that wrote otherwise may have run since.
func (k *Keeper) settle(ctx context.Context, to aim, doubts bool) error {
	_, hasKey := k.currentKey()
	switch {
	case !hasKey && (to.configured || k.SealSecrets == config.SealNever):
		return nil
	case !hasKey:
		return k.begin(ctx)
	case to.configured:
		return k.amend(ctx, func(r *record) { r.Secrets, r.Exposed = "", r.Exposed || to.label == inTheClear })
	}
	if k.lateInTheClear.Swap(false) {
		// It may have been replaced or deleted since, and then no pass would meet it.
		if err := k.amend(ctx, func(r *record) { r.Exposed = true }); err != nil {
			k.lateInTheClear.Store(true)
			return err
		}
	}
	before, _, err := k.readRecord(ctx)
	if err != nil {
		return err
	}
	due := before.Secrets != to.label
	if !due && doubts {
		if due, err = k.anyStray(ctx, to.label); err != nil {
			return err
		}
	}
	if due {
		err = k.resealSecrets(ctx, to.label)
	}
	if to.label == inTheClear || err != nil && !errors.Is(err, errLeftBehind) {
		return err
	}
	return errors.Join(err, k.scrub(ctx))
}

// anyStray reports whether some Secret has another key than label. It opens none.
func (k *Keeper) anyStray(ctx context.Context, label string) (found bool, _ error) {
	request := storage.RangeRequest{Span: storage.Prefix(k.secrets)}
	err := k.Keys.Store.Range(ctx, request, func(page storage.Page) error {
		for _, item := range page.Items {
			found = found || labelOf(item.Value) != label
		}
		return nil
	})
	return found, err
}

func (k *Keeper) begin(ctx context.Context) error {
	wanted := func() (bool, error) {
		renewed, err := k.lastRunOfKubeAPIServer(ctx)
		if err == nil && renewed != 0 && k.SealSecrets != config.SealAlways {
			k.Logger.Warn("Secrets are stored in the clear, so that kube-apiserver can take its store back; " +
				"to seal them, set encryption.configFile, or encryption.sealSecrets: always")
			return false, nil
		}
		return err == nil, err
	}
	if ok, err := wanted(); !ok {
		return err
	}
	k.Logger.Info("Secrets will be sealed as soon as every host on this store has been upgraded")
	if err := k.Hosts.AwaitUpgrade(ctx); err != nil {
		return err
	}
	if ok, err := wanted(); !ok || k.aim().configured {
		return err
	}
	// The history may hold Secrets that have been deleted, which no pass would meet.
	if err := k.amend(ctx, func(r *record) { r.Secrets, r.Exposed = "", true }); err != nil {
		return err
	}
	k.paused.Store(false)
	return k.Hosts.Begin(ctx)
}

func (k *Keeper) resealSecrets(ctx context.Context, label string) error {
	err := k.amend(ctx, func(r *record) { r.Secrets, r.Exposed = "", r.Exposed || label == inTheClear })
	if err != nil {
		return err
	}
	if err := k.Hosts.AwaitKey(ctx); err != nil {
		return err
	}
	if err := k.reseal(ctx, k.secrets, func(int, int) {}); err != nil {
		return err
	}
	k.Logger.Info("every Secret has been rewritten", "key", label)
	return k.amend(ctx, func(r *record) { r.Secrets = label })
}

func (k *Keeper) scrub(ctx context.Context) error {
	if found, _, err := k.readRecord(ctx); err != nil || !found.Exposed {
		return err
	}
	if err := k.Compact(ctx); err != nil {
		return fmt.Errorf("removing the revisions that hold Secrets in the clear: %w", err)
	}
	if err := k.amend(ctx, func(r *record) { r.Exposed = false }); err != nil {
		return err
	}
	k.Logger.Info("Secrets are sealed, and the store's history of them in the clear is gone")
	return nil
}

// Reseal rewrites every object that is not sealed as it would be now, and tells report how many
// stored values it has been through.
func (k *Keeper) Reseal(ctx context.Context, report func(done, total int)) error {
	prefix := k.Keys.Prefix + "/"
	if len(k.Providers().rules) == 0 {
		prefix = k.secrets
	}
	return k.reseal(ctx, prefix, report)
}

// reseal waits for a pass that is under way, and reports that one's progress meanwhile.
func (k *Keeper) reseal(ctx context.Context, prefix string, report func(done, total int)) error {
	for !k.busy.CompareAndSwap(false, true) {
		if other := k.progress.Load(); other != nil {
			report(other[0], other[1])
		}
		if !retry.Sleep(ctx, lookInterval) {
			return ctx.Err()
		}
	}
	defer k.busy.Store(false)
	defer k.progress.Store(nil)
	p := &pass{Keeper: k, unread: storage.Prefix(prefix), report: func(done, total int) {
		k.progress.Store(&[2]int{done, total})
		report(done, total)
	}}
	return p.run(ctx)
}
