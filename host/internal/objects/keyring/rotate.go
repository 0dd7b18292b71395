package keyring

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// awaitInterval is how often a host that waits for the others looks at them.
const awaitInterval = 100 * time.Millisecond

// ErrStrangers means that a live server could not follow a rotation.
var ErrStrangers = errors.New("a server that lacks the cluster's keys shares the store")

// Rotate makes a new key current on every live host, and returns it. The earlier ones stay accepted. Once
// the key is staged, the hosts finish by themselves, and another call only waits for that.
func (r *Ring) Rotate(ctx context.Context, kind Kind, progress func(string)) (Key, error) {
	if r.options.Local {
		return Key{}, ErrLocal
	}
	strangers, err := r.allStrangers(ctx, progress)
	if err != nil {
		return Key{}, err
	}
	if len(strangers) > 0 {
		return Key{}, fmt.Errorf("%w: %s; upgrade it or stop it first", ErrStrangers, strings.Join(strangers, "; "))
	}
	return r.stage(ctx, kind, progress, func(newest Key) bool { return newest.State == Staged })
}

// Begin is Rotate for a kind that has no key, after AwaitUpgrade. Hosts that race get the same key.
func (r *Ring) Begin(ctx context.Context, kind Kind) (Key, error) {
	if r.options.Local {
		return Key{}, ErrLocal
	}
	return r.stage(ctx, kind, func(string) {}, func(Key) bool { return true })
}

func (r *Ring) stage(ctx context.Context, kind Kind, progress func(string), willDo func(newest Key) bool) (Key, error) {
	err := r.update(ctx, func(keys *Keys) (*Keys, error) {
		if newest, found := keys.newest(kind); found && willDo(newest) {
			return keys, nil
		}
		if kind == Cluster {
			return r.handOver(ctx, keys)
		}
		key, err := generateSuccessor(kind)
		if err != nil {
			return nil, err
		}
		return keys.add(key, Staged), nil
	})
	if err == nil {
		err = r.AwaitHosts(ctx, progress)
	}
	key, _ := r.Keys().Current(kind)
	return key, err
}

// Retire stops every host from accepting the earlier CAs or ServiceAccount keys, and returns them. With
// replaced, the current one goes too, since the operator's has taken its place.
func (r *Ring) Retire(ctx context.Context, kind Kind, replaced bool, progress func(string)) (retired []Key, _ error) {
	if r.options.Local {
		return nil, ErrLocal
	}
	// No host may still be signing with one of them.
	if err := r.AwaitHosts(ctx, progress); err != nil {
		return nil, err
	}
	err := r.update(ctx, func(keys *Keys) (*Keys, error) {
		retired = nil
		current, _ := keys.Current(kind)
		return keys.move(Dropped, func(key Key) bool {
			earlier := key.Kind == kind && key.State == Adopted && (replaced || key.ID != current.ID)
			if earlier {
				retired = append(retired, key)
			}
			return earlier
		}), nil
	})
	if err != nil {
		return nil, err
	}
	return retired, r.AwaitHosts(ctx, progress)
}

// AwaitHosts returns once no key is staged, and every live host has put in force all that this one holds.
func (r *Ring) AwaitHosts(ctx context.Context, progress func(string)) error {
	for told := ""; ; {
		stored, local := r.pass(ctx)
		if local != nil {
			return local
		}
		keys := r.Keys()
		behind, err := r.behind(ctx, keys)
		if err = errors.Join(stored, err); err == nil && len(behind) == 0 && !keys.anyStaged() {
			return nil
		}
		waiting := told
		if err != nil {
			waiting = "waiting for the store: " + err.Error()
		} else if len(behind) > 0 {
			waiting = "waiting for " + strings.Join(behind, ", ")
		}
		if ctx.Err() == nil && waiting != told {
			told = waiting
			progress(told)
		}
		if !retry.Sleep(ctx, awaitInterval) {
			return fmt.Errorf("%w, while %s; the hosts finish by themselves", context.Cause(ctx), told)
		}
	}
}
