// Package config holds the plugin's settings and their checks.
package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

const defaultQuotaBytes = 2 << 30

// Config is the plugin's `config` setting. README.md describes each key.
type Config struct {
	Endpoints          []string        `json:"endpoints"`
	TLS                TLS             `json:"tls"`
	Username           string          `json:"username"`
	Password           string          `json:"password"`
	PasswordFile       string          `json:"passwordFile"`
	DialTimeout        plugin.Duration `json:"dialTimeout"`
	CompactionInterval plugin.Duration `json:"compactionInterval"`
	QuotaBytes         int64           `json:"quotaBytes"`
}

// TLS names the files for https endpoints.
type TLS struct {
	CAFile   string `json:"caFile"`
	CertFile string `json:"certFile"`
	KeyFile  string `json:"keyFile"`
}

// Defaults returns the config of an embedded etcd.
func Defaults() Config {
	return Config{
		DialTimeout:        plugin.Duration(5 * time.Second),
		CompactionInterval: plugin.Duration(5 * time.Minute),
		QuotaBytes:         defaultQuotaBytes,
	}
}

// Embedded reports whether etcd runs inside the plugin.
func (c Config) Embedded() bool { return len(c.Endpoints) == 0 }

// Store leaves the endpoints out, since a cluster's members come and go. The cluster's ID tells
// one external etcd from another.
func (c Config) Store() string {
	if c.Embedded() {
		return "the embedded etcd"
	}
	return "an external etcd"
}

// Files lists the files that the config names.
func (c Config) Files() []string {
	return []string{c.TLS.CAFile, c.TLS.CertFile, c.TLS.KeyFile, c.PasswordFile}
}

// Validate checks the config and the files that it names.
func (c Config) Validate() error {
	switch {
	case c.DialTimeout <= 0:
		return fmt.Errorf("dialTimeout is %s, and must be positive", c.DialTimeout)
	case c.CompactionInterval < 0:
		return fmt.Errorf("compactionInterval is %s: make it positive, or 0 to turn compaction off",
			c.CompactionInterval)
	case c.Embedded():
		return c.validateEmbedded()
	}
	return c.validateExternal()
}

func (c Config) validateEmbedded() error {
	const needsEndpoints = "%s is for an external etcd: set endpoints too, or remove it"
	switch {
	case c.TLS != TLS{}:
		return fmt.Errorf(needsEndpoints, "tls")
	case c.Username != "":
		return fmt.Errorf(needsEndpoints, "username")
	case c.Password != "":
		return fmt.Errorf(needsEndpoints, "password")
	case c.PasswordFile != "":
		return fmt.Errorf(needsEndpoints, "passwordFile")
	}
	return quota.Check(c.QuotaBytes)
}

func (c Config) validateExternal() error {
	for i, endpoint := range c.Endpoints {
		// An endpoint is not quoted back, in case it holds a password.
		address, err := url.Parse(endpoint)
		switch {
		case err == nil && address.User != nil:
			return fmt.Errorf("endpoints[%d] holds credentials: move them to username and passwordFile", i)
		case err != nil, address.Scheme != "http" && address.Scheme != "https",
			address.Hostname() == "", address.Port() == "",
			strings.TrimSuffix(endpoint, "/") != address.Scheme+"://"+address.Host:
			return fmt.Errorf("endpoints[%d] must have the form https://HOST:PORT or http://HOST:PORT", i)
		case (address.Scheme == "https") != c.secure():
			return errors.New("endpoints mixes http and https: use one of them")
		}
	}
	hasPassword := c.Password != "" || c.PasswordFile != ""
	switch {
	case c.QuotaBytes != defaultQuotaBytes:
		return errors.New("quotaBytes is for the embedded etcd: remove it, " +
			"and start the external one with --quota-backend-bytes")
	case c.TLS != TLS{} && !c.secure():
		return errors.New("tls is set, but endpoints are http: change them to https, or remove tls")
	case (c.TLS.CertFile == "") != (c.TLS.KeyFile == ""):
		return errors.New("tls.certFile and tls.keyFile go together: set both or neither")
	case c.Password != "" && c.PasswordFile != "":
		return errors.New("password and passwordFile are both set: keep one")
	case c.Username != "" && !hasPassword:
		return errors.New("username needs a password or a passwordFile")
	case c.Username == "" && hasPassword:
		return errors.New("a password needs a username")
	}
	if _, err := c.ReadPassword(); err != nil {
		return err
	}
	_, err := c.ReadTLS()
	return err
}

func (c Config) secure() bool { return strings.HasPrefix(c.Endpoints[0], "https://") }

// ReadPassword returns the password, from its file if it has one.
func (c Config) ReadPassword() (string, error) {
	if c.PasswordFile == "" {
		return c.Password, nil
	}
	text, err := textfile.ReadSecret(c.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("passwordFile: %w", err)
	}
	password := strings.Trim(string(text), "\r\n")
	if password == "" {
		return "", fmt.Errorf("passwordFile: %s is empty", c.PasswordFile)
	}
	return password, nil
}

// ReadTLS returns the TLS config for external endpoints, or nil if they are http.
func (c Config) ReadTLS() (*tls.Config, error) {
	if !c.secure() {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.TLS.CAFile != "" {
		authorities, err := readText("tls.caFile", c.TLS.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("tls.caFile: %s holds no PEM certificate", c.TLS.CAFile)
		}
	}
	if c.TLS.CertFile != "" {
		if _, err := c.TLS.readKeyPair(); err != nil {
			return nil, err
		}
		// Each new connection reads the files again, so that a renewed certificate needs no restart.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return c.TLS.readKeyPair()
		}
	}
	return config, nil
}

func (t TLS) readKeyPair() (*tls.Certificate, error) {
	certificate, err := readText("tls.certFile", t.CertFile)
	if err != nil {
		return nil, err
	}
	key, err := readText("tls.keyFile", t.KeyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("tls.certFile %s and tls.keyFile %s: %w", t.CertFile, t.KeyFile, err)
	}
	return &pair, nil
}

func readText(setting, path string) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return text, nil
}
