package sealing

import (
	"context"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

const (
	// askInterval is how often a host that would not seal asks whether another does.
	askInterval = time.Second
	// restartGrace keeps a restart of the last host that seals from unsealing the store.
	restartGrace = 5 * time.Minute
)

// agreement is what a Keeper has heard of the other hosts.
type agreement struct {
	asked time.Time
	// heard is when one of them last sealed.
	heard time.Time
}

// agree makes this host seal while any other does, whatever its own setting. Unless urgent, it asks only now and then.
func (k *Keeper) agree(ctx context.Context, a *agreement, urgent bool) error {
	own, never := k.aim(), k.SealSecrets == config.SealNever
	k.Hosts.Declare(!never && !own.configured && own.label != inTheClear)
	key, hasKey := k.Ring.Current()
	if !hasKey || own.configured || !never && !k.paused.Load() || !urgent && time.Since(a.asked) < askInterval {
		return nil
	}
	a.asked = time.Now()
	sealers, err := k.Hosts.Sealers(ctx)
	if err != nil {
		return err
	}
	if len(sealers) > 0 {
		a.heard = time.Now()
		if k.paused.Swap(false) || never && !k.overruled.Swap(true) {
			k.Logger.Warn("Secrets stay sealed, since another host seals them; to have them in the clear, give "+
				"every host encryption.sealSecrets: never", "hosts", strings.Join(sealers, ", "))
		}
		return nil
	}
	if !k.overruled.Load() {
		return nil
	}
	// A host that starts with none that seals begins to unseal, and the record shows it.
	found, _, err := k.readRecord(ctx)
	if err == nil && (found.Secrets != key.label() || time.Since(a.heard) > restartGrace) {
		k.overruled.Store(false)
		k.Logger.Info("no other host seals Secrets any more, so encryption.sealSecrets: never now applies")
	}
	return err
}
