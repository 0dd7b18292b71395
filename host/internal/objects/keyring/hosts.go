package keyring

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	hostFormat = 1
	// hostTTL outlasts a missed renewal, and is how long a rotation waits for a host that was killed.
	hostTTL   = 15 * time.Second
	hostRenew = 5 * time.Second
	// withdrawTimeout bounds how long a stop waits for the store.
	withdrawTimeout = time.Second
)

// Host is what a live host says of itself. Readers pass over fields that they don't know.
type Host struct {
	Format int `json:"format"`
	// ID is new at each start.
	ID string `json:"id"`
	// Name is the machine's, and Address is where the host listens.
	Name    string    `json:"name"`
	Address string    `json:"address"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	// Local says that the host takes its keys from flags, and so can read nothing that is sealed.
	Local bool `json:"local,omitempty"`
	// Keys is a digest of the keyring that the host has saved and put in force.
	Keys string `json:"keys,omitempty"`
	// Seals says that the host's own settings have it seal Secrets with the keyring.
	Seals bool `json:"seals,omitempty"`
	// PublicKey is what a new cluster key is sealed to, in base64. It is new at each start.
	PublicKey string `json:"publicKey,omitempty"`
}

func (h Host) String() string { return fmt.Sprintf("%q at %q", h.Name, h.Address) }

// Has reports whether the host has put keys in force.
func (h Host) Has(keys *Keys) bool { return h.Keys == keys.digest }

// presence is this host's record. Only a shared store gets one.
type presence struct {
	applied atomic.Pointer[Keys]
	seals   atomic.Bool

	mu       sync.Mutex
	written  Host
	at       time.Time
	revision int64
}

func (r *Ring) self() Host {
	self := r.link.Self
	self.Format, self.Local = hostFormat, r.options.Local
	if !self.Local {
		self.PublicKey, self.Seals = r.public, r.presence.seals.Load()
	}
	if applied := r.presence.applied.Load(); applied != nil && !self.Local {
		self.Keys = applied.digest
	}
	return self
}

// announce writes this host's record, if that has changed or is due.
func (r *Ring) announce(ctx context.Context) error {
	if !r.link.Shared() {
		return nil
	}
	p := &r.presence
	p.mu.Lock()
	defer p.mu.Unlock()
	self, began := r.self(), time.Now()
	if self == p.written && began.Sub(p.at) < hostRenew {
		return nil
	}
	value, err := json.Marshal(self)
	if err == nil {
		err = r.writeSelf(ctx, storage.Write{Value: value, TTL: hostTTL, UseReserve: true})
	}
	if err == nil {
		p.written, p.at = self, began
	}
	return err
}

// withdraw spares rotations the wait for the record to expire.
func (r *Ring) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	r.presence.mu.Lock()
	defer r.presence.mu.Unlock()
	_ = r.writeSelf(ctx, storage.Write{Delete: true}) // It expires anyway.
}

// writeSelf applies a write whatever the record holds.
func (r *Ring) writeSelf(ctx context.Context, write storage.Write) error {
	ctx, cancel := context.WithTimeout(ctx, hostRenew)
	defer cancel()
	p, keyspace := &r.presence, r.link.Keyspace
	for write.Key = keyspace.HostKey(r.link.Self.ID); p.revision != 0 || !write.Delete; {
		write.IfRevision = p.revision
		outcome, err := keyspace.Store.Commit(ctx, write)
		if err != nil {
			return fmt.Errorf("writing this host's record: %w", err)
		}
		if outcome.Committed {
			p.revision = outcome.Revision
			break
		}
		p.revision = outcome.Current.Revision
	}
	return nil
}

// Hosts returns the live hosts, this one first. It lacks those that Strangers finds by their traces.
func (r *Ring) Hosts(ctx context.Context) ([]Host, error) {
	hosts := []Host{r.self()}
	if !r.link.Shared() {
		return hosts, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	prefix := r.link.Keyspace.HostKey("")
	request := storage.RangeRequest{Span: storage.Prefix(prefix)}
	err := r.link.Keyspace.Store.Range(ctx, request, func(page storage.Page) error {
		for _, item := range page.Items {
			var host Host
			_ = json.Unmarshal(item.Value, &host) // One that can't be read counts as a host that lacks every key.
			if host.ID = strings.TrimPrefix(item.Key, prefix); host.ID != hosts[0].ID {
				hosts = append(hosts, host)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the live hosts: %w", err)
	}
	return hosts, nil
}

// Declare sets Seals in this host's record, from its next pass on.
func (r *Ring) Declare(seals bool) { r.presence.seals.Store(seals) }

// Sealers names the other live hosts that have declared that they seal.
func (r *Ring) Sealers(ctx context.Context) (names []string, _ error) {
	hosts, err := r.Hosts(ctx)
	if err != nil {
		return nil, err
	}
	for _, host := range hosts[1:] {
		if host.Seals {
			names = append(names, host.String())
		}
	}
	return names, nil
}

// behind names the live hosts that have yet to put keys in force.
func (r *Ring) behind(ctx context.Context, keys *Keys) (names []string, _ error) {
	if r.options.Local {
		return nil, nil
	}
	hosts, err := r.Hosts(ctx)
	_, seals := keys.first(Sealing, func(key Key) bool { return key.State == Staged })
	for _, host := range hosts {
		// A Local host will never have them. The operator may give it a signing key, but no sealing key.
		if !host.Has(keys) && (!host.Local || seals) {
			names = append(names, host.String())
		}
	}
	return names, err
}

// Strangers describes the other live servers that have no keyring: kube-apiserver, Bulkhead under that
// name, and Bulkhead from before there were keyrings. One of the last kind may leave no trace: see AwaitUpgrade.
func (r *Ring) Strangers(ctx context.Context) ([]string, error) {
	if !r.link.Shared() {
		return nil, nil
	}
	hosts, err := r.Hosts(ctx)
	if err != nil {
		return nil, err
	}
	strangers, err := r.link.Traces(ctx)
	for _, host := range hosts[1:] {
		if host.Local {
			strangers = append(strangers, "Bulkhead under the name kube-apiserver, on "+host.String())
		}
	}
	return strangers, err
}

// allStrangers adds a roll call, until one has gone unanswered.
func (r *Ring) allStrangers(ctx context.Context, progress func(string)) ([]string, error) {
	strangers, err := r.Strangers(ctx)
	if err != nil || len(strangers) > 0 || !r.link.Shared() || r.Keys().contents.Upgraded {
		return strangers, err
	}
	progress("making sure that no host of an earlier release is running, which takes half a minute")
	switch answered, err := r.link.RollCall(ctx); {
	case err != nil:
		return nil, fmt.Errorf("looking for hosts of an earlier release: %w", err)
	case answered:
		return []string{"a host of an earlier release"}, nil
	}
	if err := r.update(ctx, func(keys *Keys) (*Keys, error) { return keys.upgraded(), nil }); err != nil {
		return nil, err
	}
	return r.Strangers(ctx)
}

// AwaitUpgrade returns once every live server has the keyring.
func (r *Ring) AwaitUpgrade(ctx context.Context) error {
	if r.options.Local {
		return ErrLocal
	}
	for logged := ""; ; {
		strangers, err := r.allStrangers(ctx, func(string) {})
		if err == nil && len(strangers) == 0 {
			return nil
		}
		if names := strings.Join(strangers, "; "); err != nil {
			r.options.Logger.Debug("could not tell which servers share the store", "error", err)
		} else if names != logged {
			logged = names
			r.options.Logger.Info("waiting for the servers that lack the cluster's keys to stop", "servers", names)
		}
		if !retry.Sleep(ctx, 2*interval) {
			return ctx.Err()
		}
	}
}
