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
	// Created is the path of the key that Complete had to make, if any.
	Created string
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

// Complete adds the keys in dir. Every service-account*.key there verifies, so that a key is
// retired by renaming it. With no Signer yet, service-account.key signs, and is made if need be.
func (k *AccountKeys) Complete(dir string) error {
	if k.Signer == nil {
		path := filepath.Join(dir, accountKeyName+".key")
		var err error
		if k.Signer, err = readKey(path); errors.Is(err, fs.ErrNotExist) {
			k.Created = path
			k.Signer, err = createAccountKey(path)
		}
		if err != nil {
			return fmt.Errorf("service account signing key: %w", err)
		}
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("service account keys: %w", err)
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, accountKeyName) && strings.HasSuffix(name, ".key") {
			if err := k.trustFile(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *AccountKeys) trustFile(path string) error {
	data, err := textfile.Read(path)
	if err != nil {
		return fmt.Errorf("service account key: %w", err)
	}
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

// createAccountKey writes SEC 1, the one form of an ECDSA private key that kube-apiserver verifies with.
func createAccountKey(path string) (crypto.Signer, error) {
	encoded, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	if err := writeFile(path, encoded, 0o600); err != nil {
		return nil, err
	}
	return readKey(path)
}

func (k *AccountKeys) trust(key crypto.PublicKey) {
	candidate, ok := key.(interface{ Equal(crypto.PublicKey) bool })
	if ok && !slices.ContainsFunc(k.Verifiers, candidate.Equal) {
		k.Verifiers = append(k.Verifiers, key)
	}
}
