package keyring

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// These files show the CA and the ServiceAccount keys, for other programs to read. What the operator
// changes in them is taken into the keyring, at a start or a reload.
const (
	authorityCertName = "ca.crt"
	authorityKeyName  = "ca.key"
	accountPrefix     = "service-account"
	accountKeyName    = accountPrefix + ".key"
)

func readPrivateKey(kind Kind, path string) (Key, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return Key{}, err
	}
	parsed, err := keyutil.ParsePrivateKeyPEM(content)
	signer, signs := parsed.(crypto.Signer)
	if err != nil || !signs {
		return Key{}, fmt.Errorf("%s holds no unencrypted PEM private key", path)
	}
	key, err := privateKey(kind, signer)
	if info, unknown := os.Stat(path); unknown == nil {
		key.Created = info.ModTime().UTC().Truncate(time.Second)
	}
	return key, err
}

// readAuthorityCert returns nil if the file is missing.
func (f folder) readAuthorityCert() (*x509.Certificate, error) {
	content, err := textfile.Read(f.path(authorityCertName))
	if err != nil {
		return nil, unlessAbsent(err)
	}
	certs, err := certutil.ParseCertsPEM(content)
	if err != nil || !certs[0].IsCA {
		return nil, fmt.Errorf("%s holds no CA certificate in PEM", f.path(authorityCertName))
	}
	return certs[0], nil
}

func (f folder) accountFiles() []string {
	entries, _ := os.ReadDir(f.dir) // A folder that can't be read has failed on the CA's files.
	var paths []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, accountPrefix) && strings.HasSuffix(name, ".key") {
			paths = append(paths, f.path(name))
		}
	}
	return paths
}

func (f folder) hasPEMFiles() bool {
	return f.has(authorityCertName) || f.has(authorityKeyName) || len(f.accountFiles()) > 0
}

// edits applies to keys all that the operator has changed since the files showed shown.
func (f folder) edits(shown, keys *Keys, signingKeyFile string) (*Keys, error) {
	keys, err := f.authorityEdits(shown, keys)
	if err == nil {
		keys, err = f.accountEdits(shown, keys, signingKeyFile == "")
	}
	if err != nil {
		return nil, err
	}
	if signingKeyFile == "" {
		return keys.move(Dropped, func(key Key) bool { return key.Kind == invitation }), nil
	}
	signer, err := readPrivateKey(invitation, signingKeyFile)
	if err != nil {
		return nil, fmt.Errorf("service account signing key: %w", err)
	}
	invited := invitationOf(signer)
	if _, known := keys.find(invitation, invited.ID); !known {
		keys = keys.move(Dropped, func(key Key) bool { return key.Kind == invitation }).add(invited, Adopted)
	}
	return keys, nil
}

// authorityEdits applies to keys what the CA's files have gained since they showed shown. A new CA
// there replaces all before it, since that is how one revokes them. One that the cluster has had changes nothing.
func (f folder) authorityEdits(shown, keys *Keys) (*Keys, error) {
	const remedy = "%w; put back both ca.crt and ca.key, or remove both to have a new CA made, " +
		"which ends every kubeconfig"
	certPath, keyPath := f.path(authorityCertName), f.path(authorityKeyName)
	before, had := shown.Current(Authority)
	cert, err := f.readAuthorityCert()
	if err != nil {
		return nil, fmt.Errorf(remedy, err)
	}
	key, err := readPrivateKey(Authority, keyPath)
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && cert == nil && had:
		key, err = generateSuccessor(Authority)
	case absent && cert == nil:
		key, err = generate(Authority)
	case absent && bytes.Equal(cert.Raw, before.Certificate):
		key, err = before, nil
	case absent:
		err = fmt.Errorf("%s is missing", keyPath)
	case err == nil && cert != nil:
		public, comparable := key.signer.Public().(interface{ Equal(crypto.PublicKey) bool })
		if key.cert, key.Certificate = cert, cert.Raw; !comparable || !public.Equal(cert.PublicKey) {
			err = fmt.Errorf("%s is not the key of %s", keyPath, certPath)
		}
	}
	if err != nil {
		return nil, fmt.Errorf(remedy, err)
	}
	known, seen := keys.find(Authority, key.ID)
	switch {
	case seen && key.ID != before.ID:
		return keys, nil
	case key.cert == nil:
		if key, err = certify(key, known.cert); err != nil {
			return nil, err
		}
	case bytes.Equal(key.Certificate, before.Certificate):
		return keys, nil
	case !homeMade(key.cert) && time.Now().After(key.cert.NotAfter):
		return nil, fmt.Errorf("%s expired on %s: remove that file alone to have it renewed with the same key",
			certPath, key.cert.NotAfter.Format(time.DateOnly))
	}
	if key.ID == before.ID {
		if known.State == Dropped {
			return keys, nil
		}
		known.cert, known.Certificate, known.Changed = key.cert, key.Certificate, keys.tick()
		return keys.with(known), nil
	}
	others := func(other Key) bool { return other.Kind == Authority && other.ID != key.ID }
	return keys.move(Dropped, others).add(key, Adopted), nil
}

// accountEdits does the same for the ServiceAccount keys. One whose file is gone is dropped, and
// service-account.key is the next to sign. If that is missing and needed, a new key is.
func (f folder) accountEdits(shown, keys *Keys, needed bool) (*Keys, error) {
	var filed []Key
	for _, path := range f.accountFiles() {
		// A file of public keys is this host's alone. It is checked where it is used.
		if key, err := readPrivateKey(Account, path); err == nil {
			filed = append(filed, key)
		} else if _, unread := textfile.Read(path); unread != nil {
			return nil, fmt.Errorf("service account key: %w", unread)
		}
	}
	before, had := shown.newest(Account)
	signer, err := readPrivateKey(Account, f.path(accountKeyName))
	outdated := err == nil && keys.outdated(signer, true)
	if outdated {
		filed = append(filed, before) // An old file has overwritten it, which is no order to drop it.
	}
	keys = keys.move(Dropped, func(key Key) bool {
		return key.Kind == Account && holds(shown.Of(Account), key.ID) && !holds(filed, key.ID)
	})
	if outdated {
		return keys.trust(filed[:len(filed)-1]...), nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		if _, has := keys.newest(Account); !needed || has && !had {
			return keys.trust(filed...), nil
		}
		signer, err = generate(Account)
	}
	if err != nil {
		return nil, fmt.Errorf("service account signing key: %w", err)
	}
	if newest, _ := keys.newest(Account); signer.ID != before.ID && signer.ID != newest.ID {
		state := Adopted
		if had {
			state = Staged
		}
		keys = keys.add(signer, state)
	}
	return keys.trust(filed...), nil
}

// show changes only the files whose keys have changed, and so leaves edits that await a reload.
func (f folder) show(shown, next *Keys) error {
	if shown == nil {
		shown = &Keys{}
	}
	before, _ := shown.Current(Authority)
	if key, _ := next.Current(Authority); !bytes.Equal(key.Certificate, before.Certificate) ||
		!f.has(authorityKeyName) && f.has(authorityCertName) {
		if err := f.showAuthority(key, next); err != nil {
			return err
		}
	}
	newestBefore, _ := shown.newest(Account)
	newest, _ := next.newest(Account)
	sameID := func(a, b Key) bool { return a.ID == b.ID }
	if shown.digest != "" && newest.ID == newestBefore.ID &&
		slices.EqualFunc(shown.Of(Account), next.Of(Account), sameID) {
		return nil
	}
	return f.showAccounts(next)
}

// showAuthority never leaves a certificate without its key, or with another.
func (f folder) showAuthority(key Key, keys *Keys) error {
	if filed, _ := readPrivateKey(Authority, f.path(authorityKeyName)); filed.ID != key.ID {
		makeWay := f.setAside
		if _, known := keys.find(Authority, filed.ID); known || !f.has(authorityKeyName) {
			makeWay = f.remove
		}
		if err := errors.Join(makeWay(authorityCertName), makeWay(authorityKeyName)); err != nil {
			return err
		}
		if err := f.write(authorityKeyName, encodePrivateKey(key), 0o600); err != nil {
			return err
		}
	}
	if cert, _ := f.readAuthorityCert(); cert != nil && bytes.Equal(cert.Raw, key.Certificate) {
		return nil
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: key.Certificate})
	return f.write(authorityCertName, certificate, 0o644)
}

func (f folder) showAccounts(keys *Keys) error {
	newest, _ := keys.newest(Account)
	var filed []Key
	for _, path := range f.accountFiles() {
		name := filepath.Base(path)
		key, err := readPrivateKey(Account, path)
		if err != nil && name != accountKeyName {
			continue
		}
		switch known, found := keys.find(Account, key.ID); {
		case !found:
			err = f.setAside(name)
		case known.State == Dropped || name == accountKeyName && key.ID != newest.ID:
			err = f.remove(name)
		case name == accountKeyName || key.ID != newest.ID:
			filed = append(filed, key)
		}
		if err != nil {
			return err
		}
	}
	for _, key := range keys.Of(Account) {
		name := accountPrefix + "-" + key.ID + ".key"
		if key.ID == newest.ID {
			name = accountKeyName
		}
		if holds(filed, key.ID) {
			continue
		}
		if err := f.write(name, encodePrivateKey(key), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (f folder) remove(name string) error {
	if err := os.Remove(f.path(name)); err != nil {
		return unlessAbsent(err)
	}
	return atomicfile.SyncDir(f.dir)
}

// encodePrivateKey prefers SEC 1, the one form of an ECDSA private key that kube-apiserver verifies with.
func encodePrivateKey(key Key) []byte {
	if elliptic, ok := key.signer.(*ecdsa.PrivateKey); ok {
		if der, err := x509.MarshalECPrivateKey(elliptic); err == nil {
			return pem.EncodeToMemory(&pem.Block{Type: keyutil.ECPrivateKeyBlockType, Bytes: der})
		}
	}
	return pem.EncodeToMemory(&pem.Block{Type: keyutil.PrivateKeyBlockType, Bytes: key.Secret})
}
