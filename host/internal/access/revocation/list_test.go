package revocation

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, store storage.Store) *List {
	t.Helper()
	l, err := Open(Options{Dir: dir, Store: store, Prefix: "/registry", Shared: func() bool { return true }})
	must(t, err)
	return l
}

func issue(l *List, user string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: user}, URIs: l.Marks(user)}
}

func revoke(t *testing.T, l *List, user string) {
	t.Helper()
	_, err := l.Revoke(t.Context(), user, "admin")
	must(t, err)
}

func TestOnlyWhatWasIssuedBeforeIsRefused(t *testing.T) {
	const user = "a/../Zoë"
	store := memory.New()
	one, other := open(t, t.TempDir(), store), open(t, t.TempDir(), store)
	for range 3 {
		before := issue(one, user)
		revoke(t, one, user)
		after := issue(one, user)
		must(t, other.Check(after)) // It has not heard of the revocation yet.
		must(t, other.Sync(t.Context()))
		for _, l := range []*List{one, other} {
			must(t, l.Check(after))
			must(t, l.Check(issue(l, "a")))
			if l.Check(before) == nil {
				t.Error("an earlier certificate is accepted")
			}
		}
	}
}

func TestAStoreThatWentBackLosesNoRevocation(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir, memory.New())
	leaked := issue(first, "ann")
	revoke(t, first, "ann")
	between := issue(first, "ann")

	// A new host revokes in the restored store before the first is back.
	restored := memory.New()
	fresh := open(t, t.TempDir(), restored)
	revoke(t, fresh, "ann")
	restarted := open(t, dir, restored)
	if restarted.Check(leaked) == nil {
		t.Error("before the store answers, a restart accepts a revoked certificate")
	}
	must(t, restarted.Sync(t.Context()))
	must(t, fresh.Sync(t.Context()))
	for _, l := range []*List{fresh, restarted} {
		if all := l.All(); len(all) != 2 || all[0].By != "admin" || l.Check(leaked) == nil || l.Check(between) == nil {
			t.Errorf("a host holds %v, or accepts what they revoke", all)
		}
	}
	must(t, restarted.Check(issue(fresh, "ann")))
}

func TestDoubtAcceptsNobody(t *testing.T) {
	store, dir := memory.New(), t.TempDir()
	l := open(t, dir, store)
	ended, end := context.WithCancel(t.Context())
	end()
	if l.AwaitCurrent(ended) == nil {
		t.Error("a list that has never read the store is current")
	}
	must(t, l.Sync(t.Context()))
	must(t, l.AwaitCurrent(t.Context()))
	l.reading.Load().began = time.Now().Add(-trustedFor)
	if l.AwaitCurrent(ended) == nil {
		t.Error("an old reading of a shared store is current")
	}
	l.options.Shared = func() bool { return false }
	must(t, l.AwaitCurrent(ended))

	put := func(key string) {
		_, err := store.Commit(t.Context(), storage.Write{Key: l.folder() + key, Value: []byte("\x00")})
		must(t, err)
	}
	ann := issue(l, "ann")
	put("1/ABC/YW5u")
	if must(t, l.Sync(t.Context())); l.Check(ann) == nil {
		t.Error("a damaged value revokes nothing")
	}
	put("2/unknown")
	if l.Sync(t.Context()) == nil || l.AwaitCurrent(t.Context()) == nil {
		t.Error("a revocation in a newer format is passed over")
	}

	for content, want := range map[string]string{"": "is damaged", `{"format":1,"revocations":[{}]}`: "is damaged", `{"format":2}`: "newer bulkhead"} {
		must(t, os.WriteFile(filepath.Join(dir, fileName), []byte(content), 0o600))
		if err := Check(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", content, err)
		}
	}
}
