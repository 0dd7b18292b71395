package sealing

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
)

// The keyring's keys write kube-apiserver's aesgcm format, which binds a value to its storage key.
const (
	ringProvider = "aesgcm"
	nonceBytes   = 12
)

// Ring is the sealing keys of the cluster's keyring.
type Ring interface {
	// Current is the key that seals, if there is one.
	Current() (Key, bool)
	Named(name string) (Key, bool)
	// Refresh reads the ring from the store.
	Refresh(ctx context.Context) error
}

// Key is one key of a Ring. Its name begins with "bulkhead-".
type Key struct {
	Name   string
	Secret []byte
}

func (k Key) label() string { return ringProvider + ":" + k.Name }

func (k Key) head() string { return head(ringProvider, "v1", k.Name) }

func ringName(label string) (string, bool) {
	name, found := strings.CutPrefix(label, ringProvider+":")
	return name, found && strings.HasPrefix(name, "bulkhead-")
}

func (k Key) cipher() (cipher.AEAD, error) {
	block, err := aes.NewCipher(k.Secret)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

func randomNonce() []byte {
	nonce := make([]byte, nonceBytes)
	_, _ = rand.Read(nonce) // It never fails.
	return nonce
}

// nonceFor is for a value that must come out the same each time. Only that very value gets this nonce.
func (k Key) nonceFor(key string, value []byte) ([]byte, error) {
	secret, err := hkdf.Expand(sha256.New, k.Secret, "bulkhead nonces", sha256.Size)
	if err != nil {
		return nil, err
	}
	digest := hmac.New(sha256.New, secret)
	_, _ = fmt.Fprintf(digest, "%d:%s%s", len(key), key, value) // A hash takes all.
	return digest.Sum(nil)[:nonceBytes], nil
}

func (k Key) seal(key string, value, nonce []byte) ([]byte, error) {
	gcm, err := k.cipher()
	if err != nil {
		return nil, err
	}
	return gcm.Seal(append([]byte(k.head()), nonce...), nonce, value, []byte(key)), nil
}

func (k Key) open(key string, value []byte) ([]byte, error) {
	gcm, err := k.cipher()
	if err != nil {
		return nil, err
	}
	if start := len(k.head()); len(value) >= start+nonceBytes {
		nonce, sealed := value[start:start+nonceBytes], value[start+nonceBytes:]
		if opened, err := gcm.Open(nil, nonce, sealed, []byte(key)); err == nil {
			return opened, nil
		}
	}
	return nil, doesNotOpen(value)
}

func doesNotOpen(value []byte) error { return fmt.Errorf("key %q does not open it", labelOf(value)) }
