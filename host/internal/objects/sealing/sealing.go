// Package sealing encrypts objects on their way to storage, in kube-apiserver's formats, so that the
// storage and cache plugins see only sealed bytes.
//
// An EncryptionConfiguration decides for the resources that it names. Secrets that it does not name are
// sealed with the cluster's keyring, once that has a sealing key. A value says itself which key opens it.
//
// A value that does not open is either closed or damaged. It is closed if its key is missing or its
// provider does not answer. That can pass, so it must never look absent, unreadable or deletable.
package sealing

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

var (
	// ErrClosed is in the error for a value that can't be opened, or sealed, for now.
	ErrClosed = errors.New("encryption at rest")
	// ErrMissingKey is the ErrClosed of a value whose key this host has not been given.
	ErrMissingKey = fmt.Errorf("%w lacks a key", ErrClosed)
)

// Options configures a Sealer.
type Options struct {
	// Keys is the store, with its values as they lie there.
	Keys   storecopy.Keyspace
	Layout *stored.Layout
	// Ring is nil where there is none.
	Ring Ring
	// SealSecrets is the setting of that name.
	SealSecrets string
}

// Sealer seals and opens the values of one store. Seals, Seal, Stored and Open pass all through if it is nil.
type Sealer struct {
	Options
	secrets   string
	providers atomic.Pointer[Providers]
	// unsure is true while a KMS provider has not answered whether it has the store's keys.
	unsure atomic.Bool
	// paused is true from a start on Secrets that were unsealed, for the way back, until the Keeper has found
	// that no server needs them so.
	paused atomic.Bool
	// overruled is true while this host seals against its setting, since another does.
	overruled atomic.Bool
	// late is true from a write that the Keeper's pass may have missed, until the Keeper has heard of it.
	// lateInTheClear says that one of those was not sealed.
	late, lateInTheClear atomic.Bool
	// noted holds each use that the record is known to have.
	noted sync.Map
}

// New returns a sealer with no providers. It does no I/O.
func New(options Options) *Sealer {
	s := &Sealer{Options: options, secrets: secretsPrefix(options.Keys.Prefix)}
	s.providers.Store(&Providers{})
	return s
}

func secretsPrefix(prefix string) string { return prefix + "/secrets/" }

// Providers returns those in force.
func (s *Sealer) Providers() *Providers { return s.providers.Load() }

// Use puts started providers in force, and stops the earlier ones once their calls have had time to end.
func (s *Sealer) Use(next *Providers) { s.providers.Swap(next).retire() }

// ruleFor is nil for a key that the configuration says nothing about, or that belongs to no resource.
func (s *Sealer) ruleFor(p *Providers, key string) *rule {
	if len(p.rules) == 0 {
		return nil
	}
	prefix := s.Layout.PrefixOf(key)
	if prefix == "" {
		return nil
	}
	return p.ruleFor(s.Layout.Name(prefix))
}

// ringKeyFor returns what seals a key that has no rule.
func (s *Sealer) ringKeyFor(key string) (Key, bool) {
	if s.Ring == nil || s.SealSecrets == config.SealNever && !s.overruled.Load() || !strings.HasPrefix(key, s.secrets) {
		return Key{}, false
	}
	return s.currentKey()
}

func (s *Sealer) currentKey() (Key, bool) {
	key, found := s.Ring.Current()
	return key, found && !s.paused.Load()
}

// writesWith names the key that seals what is written under a storage key.
func (s *Sealer) writesWith(p *Providers, key string) string {
	if r := s.ruleFor(p, key); r != nil {
		return r.writesWith
	}
	if current, ok := s.ringKeyFor(key); ok {
		return current.label()
	}
	return inTheClear
}

// Seals reports whether what is written under a resource's prefix is sealed.
func (s *Sealer) Seals(prefix string) bool {
	return s != nil && s.writesWith(s.Providers(), prefix) != inTheClear
}

// Seal returns what is to be stored under key.
func (s *Sealer) Seal(ctx context.Context, key string, value []byte) ([]byte, error) {
	if s == nil {
		return value, nil
	}
	sealed, err := s.seal(ctx, key, value)
	if err != nil || !stored.IsSealed(sealed) {
		return sealed, err
	}
	return sealed, s.note(ctx, key, sealed)
}

// Stored must follow the commit of what Seal returned. The key for Secrets may have changed in between, and
// the pass that follows such a change may be over.
func (s *Sealer) Stored(key string, value []byte) {
	if s == nil {
		return
	}
	current, ok := s.ringKeyFor(key)
	if !ok || labelOf(value) == current.label() || s.ruleFor(s.Providers(), key) != nil {
		return
	}
	if !stored.IsSealed(value) {
		s.lateInTheClear.Store(true)
	}
	s.late.Store(true)
}

func (s *Sealer) seal(ctx context.Context, key string, value []byte) ([]byte, error) {
	if r := s.ruleFor(s.Providers(), key); r != nil {
		if isKMS(r.writesWith) && s.unsure.Load() {
			return nil, fmt.Errorf("%w can't seal %q: %w", ErrClosed, key, errUnsure)
		}
		return r.seal(ctx, key, value)
	}
	if current, ok := s.ringKeyFor(key); ok {
		return current.seal(key, value, randomNonce())
	}
	return value, nil
}

// Open returns the object in a stored value, and whether it is stale: sealed otherwise than it would
// be now. An error that is no ErrClosed means that the value is damaged.
func (s *Sealer) Open(ctx context.Context, key string, value []byte) (opened []byte, stale bool, err error) {
	if s == nil {
		return value, false, nil
	}
	p := s.Providers()
	opened, stale, err = s.open(ctx, p, key, value)
	if errors.Is(err, ErrMissingKey) && s.Ring != nil {
		// Another host may have just made the key.
		if _, ours := ringName(labelOf(value)); ours && s.Ring.Refresh(ctx) == nil {
			opened, stale, err = s.open(ctx, p, key, value)
		}
	}
	if errors.Is(err, ErrClosed) && ctx.Err() == nil && p.isLost(value) {
		err = fmt.Errorf("it is sealed with key %q, which encryption.lostKeys gives up", labelOf(value))
	}
	return opened, stale, err
}

func (s *Sealer) open(ctx context.Context, p *Providers, key string, value []byte) ([]byte, bool, error) {
	r := s.ruleFor(p, key)
	switch {
	case r != nil && r.reads(value):
		return r.open(ctx, key, value)
	case !stored.IsSealed(value) && r != nil:
		return nil, false, fmt.Errorf("%w: the value at %q is not encrypted; add the provider identity to its "+
			"resource in %s", ErrMissingKey, key, p.path)
	case !stored.IsSealed(value):
		_, sealing := s.ringKeyFor(key)
		return value, sealing, nil
	}
	label := labelOf(value)
	if label == "" {
		return nil, false, errors.New("it is marked as encrypted, and names no key")
	}
	found, err := s.ringKey(key, label)
	if err != nil {
		return nil, false, err
	}
	opened, err := found.open(key, value)
	return opened, s.writesWith(p, key) != label, err
}

func (s *Sealer) ringKey(key, label string) (Key, error) {
	advice := "give its resource that key in the file of encryption.configFile (--encryption-provider-config)"
	if name, ours := ringName(label); ours {
		advice = "that is a key of a cluster's keyring, which 'bulkhead serve' opens with its pki/cluster.key"
		if s.Ring != nil {
			if found, ok := s.Ring.Named(name); ok {
				return found, nil
			}
		}
	}
	return Key{}, fmt.Errorf("%w: the value at %q is encrypted with key %q; %s", ErrMissingKey, key, label, advice)
}
