package sealing_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing/sealingtest"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

const (
	secretKey = "/registry/secrets/default/a"
	object    = `{"password":"hunter2"}`
)

var (
	provider = sealingtest.Provider
	file     = sealingtest.File
	start    = sealingtest.Start
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

// counted counts the items that ranges have read.
type counted struct {
	storage.Store
	items atomic.Int64
}

func (c *counted) Range(ctx context.Context, request storage.RangeRequest, yield func(storage.Page) error) error {
	return c.Store.Range(ctx, request, func(page storage.Page) error {
		c.items.Add(int64(len(page.Items)))
		return yield(page)
	})
}

func newStore() *counted { return &counted{Store: memory.New()} }

func get(t *testing.T, store storage.Store, key string) storage.Item {
	t.Helper()
	item, _, err := store.Get(t.Context(), key)
	check(t, err)
	return item
}

func put(t *testing.T, store storage.Store, key, value string) {
	t.Helper()
	_, err := store.Commit(t.Context(), storage.Write{Key: key, Value: []byte(value), IfRevision: get(t, store, key).Revision})
	check(t, err)
}

// begin is a host's start.
func begin(t *testing.T, store storage.Store, ring sealing.Ring, providers *sealing.Providers) (*sealing.Sealer, error) {
	t.Helper()
	sealer := sealingtest.New(t, store, ring)
	sealer.Use(providers)
	checked, err := sealer.Check(t.Context(), providers, false)
	if err == nil {
		check(t, checked.Save(t.Context()))
	}
	return sealer, err
}

func mustBegin(t *testing.T, store storage.Store, ring sealing.Ring, path string) *sealing.Sealer {
	t.Helper()
	sealer, err := begin(t, store, ring, start(t, path))
	check(t, err)
	return sealer
}

func TestAWildcardSealsEveryObjectAndNothingElse(t *testing.T) {
	store := newStore()
	view := mustBegin(t, store, nil, file(t, "*.*", provider("secretbox", "k", "1"))).View(store)
	for key, want := range map[string]bool{
		secretKey: true, "/registry/events/default/e": true, "/registry/example.com/widgets/w": true,
		"/registry/ranges/serviceips": false, "/registry/masterleases/10.0.0.1": false,
	} {
		put(t, view, key, object)
		if sealed := stored.IsSealed(get(t, store, key).Value); sealed != want || string(get(t, view, key).Value) != object {
			t.Errorf("%s: sealed is %t, and it opens as %q", key, sealed, get(t, view, key).Value)
		}
	}
}

func TestKubernetesOpensWhatTheKeyringSeals(t *testing.T) {
	store, ring := newStore(), &sealingtest.Ring{}
	name := ring.Rotate().Name
	put(t, mustBegin(t, store, ring, "").View(store), secretKey, object)
	theirs := mustBegin(t, store, nil, file(t, "secrets", provider("aesgcm", name, name)))
	if got := get(t, theirs.View(store), secretKey).Value; string(got) != object {
		t.Errorf("it opens as %q", got)
	}
	_, _, err := theirs.Open(t.Context(), secretKey+"b", get(t, store, secretKey).Value)
	wantError(t, err, "does not open it")
}

func TestEveryCutOfASealedValueIsDamageOrClosed(t *testing.T) {
	for _, kind := range []string{"aescbc", "aesgcm", "secretbox", "ring"} {
		ring, path := &sealingtest.Ring{}, ""
		if ring.Rotate(); kind != "ring" {
			path = file(t, "secrets", provider(kind, "k", "1"))
		}
		sealer := mustBegin(t, newStore(), ring, path)
		sealed, err := sealer.Seal(t.Context(), secretKey, []byte(object))
		check(t, err)
		for size := len(stored.SealedMark); size < len(sealed); size++ {
			opened, _, err := sealer.Open(t.Context(), secretKey, sealed[:size])
			// aescbc has no checksum, so a cut at a block's end may open to the object's beginning.
			if errors.Is(err, sealing.ErrClosed) || err == nil && (kind != "aescbc" || !strings.HasPrefix(object, string(opened))) {
				t.Errorf("%s, cut to %d bytes: %q, %v", kind, size, opened, err)
			}
		}
	}
}

func TestAMissingOrWrongKeyIsRefusedByName(t *testing.T) {
	for _, kind := range []string{"aescbc", "aesgcm", "secretbox"} {
		store, right := newStore(), provider(kind, "old", "1")
		put(t, mustBegin(t, store, nil, file(t, "secrets", right)).View(store), secretKey, object)
		before, _ := store.Revision(t.Context())
		for name, path := range map[string]string{
			"no file": "", "another name": file(t, "secrets", provider(kind, "new", "1")),
			"another secret":   file(t, "secrets", provider(kind, "old", "2")),
			"another resource": file(t, "events", right),
		} {
			_, err := begin(t, store, nil, start(t, path))
			if !errors.Is(err, sealing.ErrRefused) || !strings.Contains(err.Error(), `"`+kind+`:old"`) {
				t.Errorf("%s with %s: %v", kind, name, err)
			}
			settings := &config.Settings{StoragePrefix: "/registry", Encryption: config.Encryption{ConfigFile: path}}
			sealer := sealingtest.New(t, store, nil)
			wantError(t, sealing.Verify(t.Context(), settings, sealer.Layout, nil, sealer.Keys.At(0)), kind+":old")
		}
		if after, _ := store.Revision(t.Context()); after != before {
			t.Errorf("refusals took the store from revision %d to %d", before, after)
		}

		sealer, err := begin(t, store, nil, start(t, "", kind+":old"))
		check(t, err)
		if _, _, err := sealer.Open(t.Context(), secretKey, get(t, store, secretKey).Value); err == nil || errors.Is(err, sealing.ErrClosed) {
			t.Errorf("a lost key's value gives %v, want damage", err)
		}
	}
}

func TestOneDamagedValueIsNoWrongKey(t *testing.T) {
	store, path := newStore(), file(t, "secrets", provider("aesgcm", "k", "1"))
	view := mustBegin(t, store, nil, path).View(store)
	put(t, view, secretKey, object)
	put(t, view, secretKey+"b", object)
	put(t, store, secretKey, string(get(t, store, secretKey).Value)+"x")
	mustBegin(t, store, nil, path)
}

func TestTheOnlySecretBeingDamagedStopsNoStart(t *testing.T) {
	store, ring := newStore(), &sealingtest.Ring{}
	ring.Rotate()
	put(t, mustBegin(t, store, ring, "").View(store), secretKey, object)
	put(t, store, secretKey, string(get(t, store, secretKey).Value)+"x")
	mustBegin(t, store, ring, "")
}

func TestValuesInTheClearNeedTheIdentityProvider(t *testing.T) {
	store, key := newStore(), provider("aesgcm", "k", "1")
	put(t, mustBegin(t, store, nil, "").View(store), secretKey, object)
	_, err := begin(t, store, nil, start(t, file(t, "secrets", key)))
	wantError(t, err, "add the provider identity")
	mustBegin(t, store, nil, file(t, "secrets", key, sealingtest.Identity))
}

func TestAStartReadsEveryValueOnlyAfterKubeAPIServer(t *testing.T) {
	store, path := newStore(), file(t, "secrets", provider("aesgcm", "k", "1"))
	view := mustBegin(t, store, nil, path).View(store)
	for i := range 50 {
		put(t, view, fmt.Sprint(secretKey, i), object)
	}
	before, _ := store.Revision(t.Context())
	store.items.Store(0)
	mustBegin(t, store, nil, path)
	if after, _ := store.Revision(t.Context()); store.items.Load() != 0 || after != before {
		t.Errorf("the second start read %d items, and wrote %d", store.items.Load(), after-before)
	}

	put(t, store, "/registry/leases/kube-system/apiserver-x", "{}")
	put(t, store, "/registry/things/default/t", "k8s:enc:aescbc:v1:theirs:x")
	_, err := begin(t, store, nil, start(t, path))
	wantError(t, err, "aescbc:theirs")
}

func TestAKeyCanGoOnceNoObjectNeedsIt(t *testing.T) {
	store, old, next := newStore(), provider("aescbc", "old", "1"), provider("aesgcm", "new", "2")
	view := mustBegin(t, store, nil, file(t, "secrets", old)).View(store)
	put(t, view, secretKey, object)
	put(t, view, secretKey+"b", object)
	history, _ := store.Revision(t.Context())

	view = mustBegin(t, store, nil, file(t, "secrets", next, old)).View(store)
	put(t, view, secretKey, object)
	_, err := begin(t, store, nil, start(t, file(t, "secrets", next)))
	wantError(t, err, secretKey+"b")
	put(t, view, secretKey+"b", object)

	view = mustBegin(t, store, nil, file(t, "secrets", next)).View(store)
	watcher, err := view.Watch(t.Context(), storage.WatchRequest{Span: storage.Prefix(secretKey), After: history})
	check(t, err)
	defer watcher.Close()
	if _, err := watcher.Next(); !errors.Is(err, storage.ErrCompacted) {
		t.Errorf("history under the dropped key gives %v", err)
	}
	err = view.Range(t.Context(), storage.RangeRequest{Span: storage.Prefix(secretKey), Revision: history}, func(storage.Page) error { return nil })
	if !errors.Is(err, storage.ErrUnavailable) {
		t.Errorf("a range under the dropped key gives %v", err)
	}
}

func TestABadFileIsRefusedWithoutItsKeys(t *testing.T) {
	const secret = "c2VjcmV0IGlzIHNlY3VyZSwgb3IgaXMgaXQ/Pz8/Pz8="
	good, err := os.ReadFile(file(t, "secrets", "{aescbc: {keys: [{name: k, secret: "+secret+"}]}}"))
	check(t, err)
	for want, content := range map[string]string{
		"EncryptionConfiguration": strings.Replace(string(good), "kind: EncryptionConfiguration\n", "", 1),
		"providers[0]":            strings.Replace(string(good), "{aescbc:", "{identity: {}, aescbc:", 1),
		"has no value":            strings.Replace(string(good), "secret: ", "secret:", 1),
		"secret":                  strings.Replace(string(good), secret, secret[:40], 1),
		"document":                string(good) + "---\n" + string(good),
	} {
		path := file(t, "secrets")
		check(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := sealing.Read(config.Encryption{ConfigFile: path})
		if wantError(t, err, want); strings.Contains(fmt.Sprint(err), secret[:12]) {
			t.Errorf("the error quotes the key: %v", err)
		}
	}
}

func TestACopyOfAReleasedStoreHasNoSecretInTheClear(t *testing.T) {
	store, ring := newStore(), &sealingtest.Ring{}
	put(t, store, secretKey, object)
	put(t, store, "/registry/things/default/t", "{}")
	sealer := sealingtest.New(t, store, ring)
	protected := sealing.Protect(sealer.Keys.At(0), "/registry", ring.Rotate())
	read := func() (values [][]byte) {
		check(t, protected(t.Context(), func(entry storecopy.Entry) error {
			values = append(values, entry.Value)
			return nil
		}))
		return values
	}
	first := read()
	opened, stale, err := sealer.Open(t.Context(), secretKey, first[0])
	if err != nil || stale || string(opened) != object || string(first[1]) != "{}" || !slices.EqualFunc(first, read(), bytes.Equal) {
		t.Errorf("the copy is %q, and its Secret opens as %q, %t, %v", first, opened, stale, err)
	}

	wanted := func(mode string) bool {
		settings := &config.Settings{StoragePrefix: "/registry", Encryption: config.Encryption{SealSecrets: mode}}
		wanted, err := sealing.Wanted(t.Context(), settings, sealer.Keys.At(0))
		check(t, err)
		return wanted
	}
	ours := wanted(config.SealAuto) && !wanted(config.SealNever)
	put(t, store, "/registry/leases/kube-system/apiserver-x", "{}")
	if !ours || wanted(config.SealAuto) || !wanted(config.SealAlways) {
		t.Error("Wanted does not follow sealSecrets and kube-apiserver's Lease")
	}
}
