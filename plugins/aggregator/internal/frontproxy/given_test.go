package frontproxy

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAGivenCertificateIsPresentedAndFollowed(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, clientName+".pem")
	issue := func() *Identity {
		_ = os.Remove(path)
		issuer, err := Load(dir, time.Now)
		if err != nil {
			t.Fatal(err)
		}
		return issuer
	}
	first := issue()
	given, err := Given(Files{CertFile: path, KeyFile: path}, time.Now)
	if err != nil {
		t.Fatal(err)
	}
	presents := func(issuer *Identity, when string) {
		if got, err := given.Certificate(nil); err != nil || !got.Leaf.Equal(issuer.client.Leaf) {
			t.Errorf("%s, another certificate is presented (%v)", when, err)
		}
	}
	presents(first, "at first")
	second := issue()
	presents(second, "after a renewal")
	_ = os.Remove(path)
	presents(second, "while the file is missing")
	if authority := given.Authority(); len(authority) > 0 {
		t.Errorf("with no caFile, the authority is %s", authority)
	}
}
