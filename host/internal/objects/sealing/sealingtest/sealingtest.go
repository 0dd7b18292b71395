// Package sealingtest makes sealers for tests.
package sealingtest

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// Identity is the provider that seals nothing.
const Identity = "{identity: {}}"

// New returns a sealer under /registry, which knows secrets, events and things. ring may be nil.
func New(t testing.TB, store storage.Store, ring sealing.Ring) *sealing.Sealer {
	env := plugin.Env{StoragePrefix: "/registry"}
	for _, plural := range []string{"secrets", "events", "things"} {
		env.Resources = append(env.Resources, plugin.Resource{Plural: plural, KeyPrefix: plural + "/"})
	}
	layout, err := stored.NewLayout(env)
	if err != nil {
		t.Fatal(err)
	}
	return sealing.New(sealing.Options{
		Keys: storecopy.Keyspace{Store: store, Prefix: env.StoragePrefix}, Layout: layout, Ring: ring,
		SealSecrets: config.SealAuto,
	})
}

// Provider has one key, whose secret follows from seed.
func Provider(kind, name, seed string) string {
	secret := sha256.Sum256([]byte(seed))
	encoded := base64.StdEncoding.EncodeToString(secret[:])
	return fmt.Sprintf("{%s: {keys: [{name: %q, secret: %q}]}}", kind, name, encoded)
}

// File writes an EncryptionConfiguration with one rule, and returns its path.
func File(t testing.TB, resource string, providers ...string) string {
	const format = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n" +
		"resources: [{resources: [%q], providers: [%s]}]\n"
	path := filepath.Join(t.TempDir(), "encryption.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, format, resource, strings.Join(providers, ", ")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Start returns the started providers of a file, or of none.
func Start(t testing.TB, path string, lost ...string) *sealing.Providers {
	t.Helper()
	providers, err := sealing.Read(config.Encryption{ConfigFile: path, LostKeys: lost})
	if err == nil {
		err = providers.Start("test")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(providers.Stop)
	return providers
}

// Ring is a sealing.Ring whose hosts are all upgraded.
type Ring struct {
	mu   sync.Mutex
	keys []sealing.Key
	// seals holds what each Host has declared.
	seals map[*Host]bool
}

// Host is one of the sealing.Hosts that share a Ring.
type Host struct{ *Ring }

func (h *Host) Declare(seals bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.seals == nil {
		h.seals = map[*Host]bool{}
	}
	h.seals[h] = seals
}

func (h *Host) Sealers(context.Context) (names []string, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for other, seals := range h.seals {
		if other != h && seals {
			names = append(names, "another")
		}
	}
	return names, nil
}

// Rotate adds a key.
func (r *Ring) Rotate() sealing.Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	name := fmt.Sprint("bulkhead-", len(r.keys))
	secret := sha256.Sum256([]byte(name))
	r.keys = append(r.keys, sealing.Key{Name: name, Secret: secret[:]})
	return r.keys[len(r.keys)-1]
}

func (r *Ring) Current() (sealing.Key, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.keys) == 0 {
		return sealing.Key{}, false
	}
	return r.keys[len(r.keys)-1], true
}

func (r *Ring) Named(name string) (sealing.Key, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range r.keys {
		if key.Name == name {
			return key, true
		}
	}
	return sealing.Key{}, false
}

func (r *Ring) Refresh(context.Context) error { return nil }

func (r *Ring) AwaitUpgrade(context.Context) error { return nil }

func (r *Ring) AwaitKey(context.Context) error { return nil }

func (r *Ring) Begin(context.Context) error {
	if _, found := r.Current(); !found {
		r.Rotate()
	}
	return nil
}
