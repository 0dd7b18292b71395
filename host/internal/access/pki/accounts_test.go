package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileThatStillShowsARetiredKeyVerifiesNothing(t *testing.T) {
	retired, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	private, err := encodeKey(retired)
	must(t, err)
	foreign, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	public, err := x509.MarshalPKIXPublicKey(foreign.Public())
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "service-account.key"), private, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "service-account-other.key"),
		pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), 0o600))

	keys := &AccountKeys{}
	must(t, keys.TrustFolder(dir, nil))
	if len(keys.Verifiers) != 1 || !keys.trusts(foreign.Public()) {
		t.Errorf("%d keys verify, want the public one alone", len(keys.Verifiers))
	}
}
