package frontproxy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// Files are a certificate that someone else has issued, for extension servers that trust it already.
type Files struct {
	CertFile string `json:"certFile"`
	KeyFile  string `json:"keyFile"`
	// CAFile is published to extension servers. It may be empty.
	CAFile string `json:"caFile"`
}

// Given returns the identity in the files.
func Given(files Files, now func() time.Time) (*Identity, error) {
	if files.CertFile == "" || files.KeyFile == "" {
		return nil, errors.New("certFile and keyFile must both be set")
	}
	i := &Identity{given: &files, now: now}
	var err error
	if i.client, err = files.readPair(); err != nil {
		return nil, err
	}
	if files.CAFile == "" {
		return i, nil
	}
	i.givenAuthority, err = files.readAuthority(now())
	return i, err
}

func (f Files) readAuthority(now time.Time) ([]byte, error) {
	authority, err := textfile.Read(f.CAFile)
	if err == nil && joinBundles(now, authority) == "" {
		err = fmt.Errorf("%s holds no certificate that is still valid", f.CAFile)
	}
	return authority, err
}

// renewAuthority reports whether CAFile holds something new. The last good content outlasts a bad one.
func (i *Identity) renewAuthority() bool {
	authority, err := i.given.readAuthority(i.now())
	i.mutex.Lock()
	defer i.mutex.Unlock()
	if err != nil || bytes.Equal(authority, i.givenAuthority) {
		return false
	}
	i.givenAuthority = authority
	return true
}

func (f Files) readPair() (*tls.Certificate, error) {
	certificate, certErr := textfile.Read(f.CertFile)
	key, keyErr := textfile.Read(f.KeyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", f.CertFile, f.KeyFile, err)
	}
	return &pair, nil
}
