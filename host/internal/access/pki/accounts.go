package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"

	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

const accountKeyName = "service-account"

// AccountKeys are the keys of ServiceAccount tokens.
type AccountKeys struct {
	Signer crypto.Signer
	// Verifiers holds each public key once, Signer's included.
	Verifiers []crypto.PublicKey
}

// ReadAccountKeys reads the user's files alone. Signer is nil if signingFile is empty.
func ReadAccountKeys(signingFile string, keyFiles []string) (*AccountKeys, error) {
	keys := &AccountKeys{}
	for _, path := range keyFiles {
		if err := keys.trustFile(path); err != nil {
			return nil, err
		}
	}
	if signingFile != "" {
		var err error
		if keys.Signer, err = readKey(signingFile); err != nil {
			return nil, fmt.Errorf("service account signing key: %w", err)
		}
		keys.trust(keys.Signer.Public())
	}
	return keys, nil
}

// TrustFolder adds what each service-account*.key in dir holds, but for own, the cluster's keys, and for each
// file's private key. The keyring decides on those: a file may still show one that another host has retired.
func (k *AccountKeys) TrustFolder(dir string, own []crypto.Signer) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("service account keys: %w", err)
	}
	filed, cluster := &AccountKeys{}, (&AccountKeys{}).With(own)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, accountKeyName) && strings.HasSuffix(name, ".key") {
			path := filepath.Join(dir, name)
			data, err := textfile.Read(path)
			if errors.Is(err, fs.ErrNotExist) {
				continue // A rotation is renaming it.
			}
			if err != nil {
				return fmt.Errorf("service account key: %w", err)
			}
			if err := filed.trustAll(path, data); err != nil {
				return err
			}
			private, _ := keyutil.ParsePrivateKeyPEM(data) // On an error there is no signer.
			if signer, ok := private.(crypto.Signer); ok {
				cluster.trust(signer.Public())
			}
		}
	}
	for _, key := range filed.Verifiers {
		if !cluster.trusts(key) {
			k.trust(key)
		}
	}
	return nil
}

// With returns a copy that accepts the cluster's keys too. Unless the user's signs, the first of them does.
func (k *AccountKeys) With(own []crypto.Signer) *AccountKeys {
	all := &AccountKeys{Signer: k.Signer, Verifiers: slices.Clone(k.Verifiers)}
	for _, key := range own {
		if all.Signer == nil {
			all.Signer = key
		}
		all.trust(key.Public())
	}
	return all
}

func (k *AccountKeys) trustFile(path string) error {
	data, err := textfile.Read(path)
	if err != nil {
		return fmt.Errorf("service account key: %w", err)
	}
	return k.trustAll(path, data)
}

func (k *AccountKeys) trustAll(path string, data []byte) error {
	found := 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		switch key := publicKeyIn(block); key.(type) {
		case *rsa.PublicKey, *ecdsa.PublicKey:
			k.trust(key)
			found++
		}
	}
	// A key that was skipped would show only when its tokens are refused.
	blocks := bytes.Count(data, []byte("-----BEGIN ")) - bytes.Count(data, []byte("-----BEGIN EC PARAMETERS"))
	if found == 0 || found < blocks {
		return fmt.Errorf("service account key: %s must hold only RSA or ECDSA keys or certificates, "+
			"in unencrypted PEM", path)
	}
	return nil
}

// publicKeyIn returns nil unless block is a certificate, a public key or a private key.
func publicKeyIn(block *pem.Block) crypto.PublicKey {
	encoded := pem.EncodeToMemory(block)
	if public, err := keyutil.ParsePublicKeysPEM(encoded); err == nil {
		return public[0]
	}
	private, _ := keyutil.ParsePrivateKeyPEM(encoded) // On an error there is no signer.
	if signer, ok := private.(crypto.Signer); ok {
		return signer.Public()
	}
	return nil
}

func (k *AccountKeys) trusts(key crypto.PublicKey) bool {
	candidate, ok := key.(interface{ Equal(crypto.PublicKey) bool })
	return ok && slices.ContainsFunc(k.Verifiers, candidate.Equal)
}

func (k *AccountKeys) trust(key crypto.PublicKey) {
	if !k.trusts(key) {
		k.Verifiers = append(k.Verifiers, key)
	}
}
