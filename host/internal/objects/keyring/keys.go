// Package keyring keeps a cluster's keys in its store, sealed by the one key in pki/cluster.key.
//
// Every host also keeps a sealed copy, and joins it with the store's once a second. A join loses no
// key and revives none, whatever its order, so a store that is rewound or restored gets back what it
// lacks. A new key is staged first, and signs or seals only once every live host has it.
package keyring

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// Kind is what a key is for.
type Kind string

// The kinds, by the names that the commands use.
const (
	// Cluster seals the keyring itself.
	Cluster   Kind = "cluster"
	Authority Kind = "ca"
	Account   Kind = "service-account"
	Sealing   Kind = "sealing"
	// invitation is derived from an operator's signing key, which is itself never stored.
	invitation Kind = "invitation"
)

// Kinds is the order in which to rotate them all: the cluster key would reveal the others.
var Kinds = []Kind{Cluster, Authority, Account, Sealing}

// State is how far a key has come.
type State int

// A staged key is accepted, but not yet used. A dropped one is only a record that it must not come back.
const (
	Staged State = iota + 1
	Adopted
	Dropped
)

// Key is one key. Its slices are never modified.
type Key struct {
	Kind    Kind      `json:"kind"`
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	State   State     `json:"state"`
	// Rank picks the current key among the adopted ones of a kind. One of rank 0 is never used, only accepted.
	Rank int64 `json:"rank"`
	// Changed picks the later of two versions of this key.
	Changed int64 `json:"changed"`
	// Secret is 32 random bytes, or a private key in PKCS 8.
	Secret      []byte `json:"secret,omitempty"`
	Certificate []byte `json:"certificate,omitempty"`
	// Handed stands in for the Secret of a staged cluster key. It holds that sealed for each host, by the host's ID.
	Handed map[string][]byte `json:"handed,omitempty"`

	signer crypto.Signer
	cert   *x509.Certificate
}

// Signer is the private key of an Authority or an Account.
func (k Key) Signer() crypto.Signer { return k.signer }

// Cert is the certificate of an Authority.
func (k Key) Cert() *x509.Certificate { return k.cert }

const namePrefix = "bulkhead-"

// Name is what a value that this key has sealed calls it, as in k8s:enc:PROVIDER:v1:NAME:.
func (k Key) Name() string { return namePrefix + k.ID }

// IsSealed reports whether a stored value needs a keyring to be read.
func IsSealed(value []byte) bool {
	if !bytes.HasPrefix(value, []byte("k8s:enc:")) {
		return false
	}
	fields := bytes.SplitN(value, []byte(":"), 6)
	if len(fields) < 6 {
		return false
	}
	id, ours := bytes.CutPrefix(fields[4], []byte(namePrefix))
	return ours && len(id) == 2*idBytes
}

// contents is what is sealed.
type contents struct {
	// ID tells keyrings that were founded apart. Only those with one ID are joined.
	ID string `json:"id"`
	// Upgraded says that no host without a keyring has answered a roll call.
	Upgraded bool  `json:"upgraded,omitempty"`
	Keys     []Key `json:"keys"`
}

// Keys is a keyring at one moment. It never changes.
type Keys struct {
	contents contents
	digest   string
}

// freeze keeps the latest version of each key.
func freeze(c contents) *Keys {
	latest := map[string]Key{}
	for _, key := range c.Keys {
		name := string(key.Kind) + "/" + key.ID
		if other, found := latest[name]; !found || compareVersions(key, other) > 0 {
			latest[name] = key
		}
	}
	c.Keys = slices.SortedFunc(maps.Values(latest), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Rank, a.Rank), cmp.Compare(a.ID, b.ID))
	})
	encoded, _ := json.Marshal(c) // Nothing in it can be refused.
	sum := sha256.Sum256(encoded)
	return &Keys{contents: c, digest: hex.EncodeToString(sum[:idBytes])}
}

// finality outweighs time, so that no host that is behind brings a dropped key back, or drops a cluster key
// that has come into use.
func (k Key) finality() int {
	switch {
	case k.Kind == Cluster && k.State == Adopted:
		return 2
	case k.State == Dropped:
		return 1
	}
	return 0
}

// compareVersions is a total order, so that all hosts pick the same.
func compareVersions(a, b Key) int {
	return cmp.Or(cmp.Compare(a.finality(), b.finality()),
		cmp.Compare(a.Changed, b.Changed), cmp.Compare(a.State, b.State), cmp.Compare(a.Rank, b.Rank),
		a.Created.Compare(b.Created), bytes.Compare(a.Certificate, b.Certificate), bytes.Compare(a.Secret, b.Secret))
}

func (k *Keys) with(keys ...Key) *Keys {
	if len(keys) == 0 {
		return k
	}
	next := k.contents
	next.Keys = slices.Concat(next.Keys, keys)
	return freeze(next)
}

func (k *Keys) upgraded() *Keys {
	next := k.contents
	next.Upgraded = true
	return freeze(next)
}

// withoutSealing seals nothing until the hosts have been asked again, and still opens all that k does.
func (k *Keys) withoutSealing() *Keys {
	next := contents{ID: k.contents.ID, Keys: slices.Clone(k.contents.Keys)}
	for i, key := range next.Keys {
		if key.Kind == Sealing {
			next.Keys[i].Rank, next.Keys[i].Changed = 0, k.tick()
		}
	}
	return freeze(next)
}

func (k *Keys) join(other *Keys) *Keys {
	if k.digest == other.digest {
		return k
	}
	if other.contents.Upgraded {
		k = k.upgraded()
	}
	return k.with(other.contents.Keys...)
}

// tick is later than every change so far, whatever the clocks of the hosts that made them.
func (k *Keys) tick() int64 {
	now := time.Now().UnixMicro()
	for _, key := range k.contents.Keys {
		now = max(now, key.Changed+1)
	}
	return now
}

// add makes key the newest of its kind.
func (k *Keys) add(key Key, state State) *Keys {
	now := k.tick()
	key.State, key.Rank, key.Changed = state, now, now
	return k.with(key)
}

// trust adds those of keys that are unknown, to be accepted and never used.
func (k *Keys) trust(keys ...Key) *Keys {
	for _, key := range keys {
		if _, known := k.find(key.Kind, key.ID); !known {
			key.State, key.Rank, key.Changed = Adopted, 0, k.tick()
			k = k.with(key)
		}
	}
	return k
}

// move gives a state to each key that is chosen, and has neither that state nor been dropped.
func (k *Keys) move(state State, chosen func(Key) bool) *Keys {
	var moved []Key
	for _, key := range k.contents.Keys {
		if key.State == Dropped || key.State == state || !chosen(key) {
			continue
		}
		key.State, key.Changed = state, k.tick()
		if state == Dropped {
			key.Secret, key.Certificate, key.Handed, key.signer, key.cert = nil, nil, nil, nil, nil
		}
		moved = append(moved, key)
	}
	return k.with(moved...)
}

func (k *Keys) find(kind Kind, id string) (Key, bool) {
	return k.first(kind, func(key Key) bool { return key.ID == id })
}

func (k *Keys) first(kind Kind, fits func(Key) bool) (Key, bool) {
	for _, key := range k.contents.Keys {
		if key.Kind == kind && fits(key) {
			return key, true
		}
	}
	return Key{}, false
}

// newest is the key that is current, or is about to be.
func (k *Keys) newest(kind Kind) (Key, bool) {
	return k.first(kind, func(key Key) bool { return key.State != Dropped && key.Rank > 0 })
}

func (k *Keys) anyStaged() bool {
	return slices.ContainsFunc(k.contents.Keys, func(key Key) bool { return key.State == Staged })
}

// Current returns the key that signs or seals.
func (k *Keys) Current(kind Kind) (Key, bool) {
	key, found := k.first(kind, func(key Key) bool { return key.State == Adopted && key.Rank > 0 })
	if !found && (kind == Account || kind == Authority) {
		// The key before it has been withdrawn, and something must sign.
		return k.newest(kind)
	}
	return key, found
}

// Of returns the keys that must be accepted: the current one, and then the others, newest first.
func (k *Keys) Of(kind Kind) []Key {
	var keys []Key
	current, found := k.Current(kind)
	if found {
		keys = append(keys, current)
	}
	for _, key := range k.contents.Keys {
		if key.Kind == kind && key.State != Dropped && key.ID != current.ID {
			keys = append(keys, key)
		}
	}
	return keys
}

// SameCredentials reports whether both sign and accept the same certificates and tokens.
func (k *Keys) SameCredentials(other *Keys) bool {
	same := func(a, b Key) bool { return a.ID == b.ID && bytes.Equal(a.Certificate, b.Certificate) }
	return slices.EqualFunc(k.Of(Authority), other.Of(Authority), same) &&
		slices.EqualFunc(k.Of(Account), other.Of(Account), same)
}
