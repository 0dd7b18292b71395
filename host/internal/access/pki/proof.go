package pki

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
)

// proofKeyName holds a secret that is in no kubeconfig, no backup and no answer of the server.
const proofKeyName = "issuing.key"

// Proof shows that whoever sends an order can read dir. Without it, a leaked admin.kubeconfig could fetch
// certificates under other names, and so outlive its revocation.
func Proof(dir string, order []byte) (string, error) {
	key, err := readProofKey(dir)
	if err != nil {
		return "", err
	}
	sum := hmac.New(sha256.New, key)
	sum.Write(order)
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func readProofKey(dir string) ([]byte, error) {
	path := filepath.Join(dir, proofKeyName)
	key, err := os.ReadFile(path)
	if err == nil && len(key) < len(rand.Text()) {
		err = fmt.Errorf("%s is damaged", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; run this as the server's user, after 'bulkhead reload' if the file is lost", err)
	}
	return key, nil
}

func ensureProofKey(dir string) error {
	if _, err := readProofKey(dir); err == nil {
		return nil
	}
	return writeFile(filepath.Join(dir, proofKeyName), []byte(rand.Text()+"\n"), 0o600)
}
