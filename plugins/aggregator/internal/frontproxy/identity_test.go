package frontproxy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestCertificatesAreKeptUntilNearTheirEnd(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	load := func() *Identity {
		t.Helper()
		identity, err := Load(dir, func() time.Time { return now })
		if err != nil {
			t.Fatal(err)
		}
		return identity
	}
	first, second := load(), load()
	if !second.client.Leaf.Equal(first.client.Leaf) || !second.authority.Leaf.Equal(first.authority.Leaf) {
		t.Error("a second start made new certificates")
	}

	now = now.Add(clientLifetime - time.Hour)
	renewed, err := second.Certificate(nil)
	if err != nil || renewed.Leaf.Equal(first.client.Leaf) ||
		renewed.Leaf.CheckSignatureFrom(first.authority.Leaf) != nil {
		t.Errorf("a running process did not renew its certificate: %v", err)
	}

	now = now.Add(authorityLifetime)
	published := false
	second.onNewAuthority = func() { published = true }
	if leaf := second.Current(); !published || now.After(leaf.NotAfter) || now.After(second.authority.Leaf.NotAfter) ||
		leaf.CheckSignatureFrom(first.authority.Leaf) != nil {
		t.Error("after a long sleep, the authority was not renewed with its key and published")
	}

	authority := filepath.Join(dir, "front-proxy-ca.pem")
	if info, err := os.Stat(authority); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the authority's file is %v, %v", info, err)
	}
	if err := os.Truncate(authority, 100); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(dir, time.Now); err == nil || !strings.Contains(err.Error(), authority) {
		t.Errorf("a damaged file gave %v", err)
	}
	if err := os.Remove(authority); err != nil {
		t.Fatal(err)
	}
	if third := load(); third.client.Leaf.CheckSignatureFrom(third.authority.Leaf) != nil {
		t.Error("a new authority kept the old one's client certificate")
	}
}
