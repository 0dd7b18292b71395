package pki

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

// ClientFiles keeps admin.kubeconfig, and the CA file of the plugins, trusting the certificate
// that is served.
type ClientFiles struct {
	DataDir string
	// Address is the HOST:PORT of the server.
	Address string

	mu       sync.Mutex
	material *Material
	// written is the trust that the files hold. It is nil if they must be written again.
	written []byte
}

// Use writes the files for the material that is now served, if they would differ.
func (f *ClientFiles) Use(material *Material) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.material != nil && f.material.options.DistrustOwnCA != material.options.DistrustOwnCA {
		f.written = nil
	}
	f.material = material
	if err := f.write(); err != nil {
		return fmt.Errorf("admin.kubeconfig does not trust the serving certificate: %w", err)
	}
	return nil
}

// Refresh has the material read the user's certificate again, and the files follow.
func (f *ClientFiles) Refresh(context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed, err := f.material.Refresh()
	if err != nil {
		return err
	}
	if options := f.material.options; changed {
		options.Logger.Info("serving a new certificate", "file", options.CertFile)
	}
	return f.write()
}

func (f *ClientFiles) write() error {
	trust := f.material.Trust()
	if bytes.Equal(trust, f.written) {
		return nil
	}
	if err := writeFile(datadir.ServingCA(f.DataDir), trust, 0o600); err != nil {
		return err
	}
	if !f.material.options.DistrustOwnCA {
		if err := f.material.WriteKubeconfig(datadir.Kubeconfig(f.DataDir), f.Address); err != nil {
			return err
		}
	}
	f.written = trust
	return nil
}
