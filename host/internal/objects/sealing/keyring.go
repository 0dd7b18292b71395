package sealing

import (
	"context"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
)

// Keyring is a running host's keyring as a Ring, and as its Hosts.
type Keyring struct{ *keyring.Ring }

func (k Keyring) Current() (Key, bool) { return fixedRing{k.Keys()}.Current() }

func (k Keyring) Named(name string) (Key, bool) { return fixedRing{k.Keys()}.Named(name) }

func (k Keyring) Begin(ctx context.Context) error {
	_, err := k.Ring.Begin(ctx, keyring.Sealing)
	return err
}

func (k Keyring) AwaitKey(ctx context.Context) error { return k.AwaitHosts(ctx, func(string) {}) }

// RingOf is for a command, whose keys don't change. keys may be nil.
func RingOf(keys *keyring.Keys) Ring {
	if keys == nil {
		return nil
	}
	return fixedRing{keys}
}

type fixedRing struct{ keys *keyring.Keys }

func (r fixedRing) Current() (Key, bool) {
	key, found := r.keys.Current(keyring.Sealing)
	return Key{Name: key.Name(), Secret: key.Secret}, found
}

func (r fixedRing) Named(name string) (Key, bool) {
	for _, key := range r.keys.Of(keyring.Sealing) {
		if key.Name() == name {
			return Key{Name: name, Secret: key.Secret}, true
		}
	}
	return Key{}, false
}

func (fixedRing) Refresh(context.Context) error { return nil }
