package server

import (
	"context"
	"crypto"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
)

// keyState is what the keyring's components share.
type keyState struct {
	// local is Options.LocalKeys.
	local bool
	// joined is closed once the ring has the store's keys.
	joined chan struct{}
	// settling is true while the start itself puts the keys in force.
	settling atomic.Bool
	// edited says that a reload has changed a key.
	edited atomic.Bool
}

func (h *host) ringOptions(settings *config.Settings) keyring.Options {
	return keyring.Options{
		DataDir: settings.DataDir, SigningKeyFile: settings.Authentication.ServiceAccounts.SigningKeyFile,
		Local: h.keyState.local, Logger: h.Logger,
	}
}

// directoryKeys gives the start the keys of the data directory, or new ones, so that it need not wait for the
// store. They are nearly always the cluster's, and keysInForce sees to the rest.
func directoryKeys(h *host) component {
	return component{
		Rehearse: func(_ context.Context, first *generation) error {
			_, err := keyring.Open(h.ringOptions(first.settings))
			return err
		},
		Start: func(_ context.Context, first *generation) (err error) {
			h.keyState.joined = make(chan struct{})
			h.Ring, err = keyring.Open(h.ringOptions(first.settings))
			return err
		},
		Prepare: func(_ context.Context, old, next *generation) (_ change, err error) {
			held := h.Ring.Keys()
			if next.ring = held; old == nil {
				return change{}, nil
			}
			signingKeyFile := next.settings.Authentication.ServiceAccounts.SigningKeyFile
			next.ring, err = h.Ring.Edited(signingKeyFile)
			return change{Finish: func(ctx context.Context) error {
				h.keyState.edited.Store(next.ring != held)
				return h.Ring.Take(ctx, next.ring, signingKeyFile)
			}}, err
		},
	}
}

// joinKeyring follows the store's admission, and comes before any other plugin starts.
func (h *host) joinKeyring(ctx context.Context) error {
	name, _ := os.Hostname() // The address alone will do.
	h.Ring.Attach(keyring.Link{
		Keyspace: h.Keyspace,
		Shared:   h.Bound.Shared,
		Self: keyring.Host{
			ID: h.id, Name: name, Address: h.Port.Address, Version: version.Bulkhead, Started: h.Started.UTC(),
		},
		Use:      h.useKeys,
		Traces:   func(ctx context.Context) ([]string, error) { return h.keeper.Traces(ctx) },
		RollCall: func(ctx context.Context) (bool, error) { return h.keeper.RollCall(ctx) },
		End:      h.fail,
	})
	err := h.Ring.Join(ctx)
	if err == nil {
		close(h.keyState.joined)
	}
	return err
}

// joinedKeys holds a further host back for a while, since a kubeconfig from before it has joined is of no use.
// It then goes on, to answer probes.
func joinedKeys(h *host) component {
	return component{Start: func(ctx context.Context, first *generation) error {
		if h.Ring.Joins() {
			failed := make(chan error, 1)
			go func() { failed <- h.launched() }()
			select {
			case <-h.keyState.joined:
			case <-time.After(routes.StartTimeout):
			case <-ctx.Done():
				return ctx.Err()
			case err := <-failed:
				if err != nil {
					return err
				}
			}
		}
		first.ring = h.Ring.Keys()
		return nil
	}}
}

// keysInForce comes before anything that publishes the CA or signs a token.
func keysInForce(h *host) component {
	following, stopFollowing := context.WithCancel(context.Background())
	var follower sync.WaitGroup
	return component{
		Start: func(ctx context.Context, _ *generation) error {
			h.keyState.settling.Store(true)
			defer h.keyState.settling.Store(false)
			if err := h.Ring.Settle(ctx); err != nil {
				return err
			}
			follower.Go(func() { h.Ring.Follow(following) })
			return nil
		},
		Stop: func() {
			stopFollowing()
			follower.Wait()
		},
	}
}

// useKeys makes a generation with the ring's CAs and ServiceAccount keys, if the current one has others.
func (h *host) useKeys(ctx context.Context) error {
	if h.current.Load().ring.SameCredentials(h.Ring.Keys()) {
		return nil
	}
	rekey := func(next *generation) (err error) {
		next.ring = h.Ring.Keys()
		next.issuer, err = next.issuer.With(signers(next.ring))
		return err
	}
	if h.keyState.settling.Load() {
		return h.amendNow(ctx, rekey)
	}
	return h.amend(ctx, rekey)
}

// awaitEditedKeys lets a reload end with its new key in use.
func (h *host) awaitEditedKeys(ctx context.Context) error {
	if !h.keyState.edited.Swap(false) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, routes.StartTimeout)
	defer cancel()
	return h.Ring.AwaitHosts(ctx, func(string) {})
}

// signers returns the cluster's ServiceAccount keys, the current one first.
func signers(keys *keyring.Keys) (own []crypto.Signer) {
	for _, key := range keys.Of(keyring.Account) {
		own = append(own, key.Signer())
	}
	return own
}

// authority returns the cluster's CAs.
func (h *host) authority(next *generation) (*pki.Authority, error) {
	keys := next.ring.Of(keyring.Authority)
	authority := pki.NewAuthority(keys[0].Cert(), keys[0].Signer())
	for _, other := range keys[1:] {
		if err := authority.Trust(other.Cert(), other.Signer()); err != nil {
			return nil, err
		}
	}
	return authority, nil
}
