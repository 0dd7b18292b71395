package pki

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

// ClientFiles keeps the issued certificates, admin.kubeconfig and the plugins' CA file in step with
// what is served and accepted.
type ClientFiles struct {
	DataDir string
	// Address is the HOST:PORT of the server.
	Address string

	mu       sync.Mutex
	material *Material
	// written is what the files hold. It is nil if they must be looked at again.
	written *leafSet
	doubt   string
}

// Use writes the files that differ for the material that is now served.
func (f *ClientFiles) Use(material *Material) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.material, f.written = material, nil
	return errors.Join(material.renew(), f.write())
}

// Renew has the material renew what it has issued, and the files follow.
func (f *ClientFiles) Renew() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return errors.Join(f.material.renew(), f.write())
}

// Refresh is Renew, and reads the user's certificates again too.
func (f *ClientFiles) Refresh(context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return errors.Join(f.material.Refresh(), f.write())
}

func (f *ClientFiles) write() error {
	m, now := f.material, f.material.leaves.Load()
	if now == f.written {
		return nil
	}
	if doubt := m.Doubt(); doubt != f.doubt {
		if f.doubt = doubt; doubt != "" {
			m.options.Logger.Warn(doubt)
		}
	}
	if err := atomicfile.MkdirAll(m.options.Dir, 0o700); err != nil {
		return fmt.Errorf("creating the certificate directory: %w", err)
	}
	trust := m.Trust()
	err := errors.Join(
		ensurePair(m.options.Dir, servingName, now.serving),
		ensurePair(m.options.Dir, adminName, now.admin),
		ensureFile(datadir.ServingCA(f.DataDir), trust, 0o600),
	)
	if !m.options.DistrustOwnCA {
		admin := Login{Server: URLOf(f.Address), Trust: trust, Certificate: encodeCertificates(now.admin.cert.Raw)}
		err = errors.Join(err, ensureProofKey(m.options.Dir), f.ensureKubeconfig(admin, now.admin))
	}
	if err != nil {
		return fmt.Errorf("admin.kubeconfig and the certificates' files may be out of date: %w", err)
	}
	f.written = now
	return nil
}

func (f *ClientFiles) ensureKubeconfig(admin Login, pair *keyPair) error {
	content, err := admin.Kubeconfig("bulkhead-admin", "bulkhead", pair.key)
	if err != nil {
		return err
	}
	return ensureFile(datadir.Kubeconfig(f.DataDir), content, 0o600)
}

func ensurePair(dir, name string, pair *keyPair) error {
	key, err := encodeKey(pair.key)
	if err == nil {
		err = ensureFile(filepath.Join(dir, name+".key"), key, 0o600)
	}
	if err != nil {
		return err
	}
	return ensureFile(filepath.Join(dir, name+".crt"), encodeCertificates(pair.cert.Raw), 0o644)
}

// ensureFile leaves a file that is right alone, so that a start needs no room on the disk.
func ensureFile(path string, content []byte, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&^mode == 0 {
		if held, err := os.ReadFile(path); err == nil && bytes.Equal(held, content) {
			return nil
		}
	}
	return writeFile(path, content, mode)
}
