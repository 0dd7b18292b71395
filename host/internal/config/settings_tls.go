package config

import (
	"crypto/tls"
	"slices"
	"strings"
)

// TLS is the serving certificate: either the two files, or one that the server makes.
type TLS struct {
	// A serving certificate with its chain, in PEM. Without it, the server's own CA issues one. It is picked
	// up when it changes. See docs/operate/reload.md#serving-certificates.
	CertFile string `json:"certFile" path:"true"`
	// That certificate's key, in PEM.
	KeyFile string `json:"keyFile" path:"true"`
	// Names and addresses for the certificate that the server issues, besides loopback and the host in
	// `listen`. Not allowed with `certFile`.
	Hosts []string `json:"hosts"`
	// The oldest protocol: `VersionTLS12` or `VersionTLS13`.
	MinVersion string `json:"minVersion" default:"VersionTLS12"`
	// The cipher suites of TLS 1.2, by their IANA names. Empty means Go's defaults.
	CipherSuites []string `json:"cipherSuites"`
}

// Restrict applies MinVersion and CipherSuites.
func (t TLS) Restrict(config *tls.Config) *tls.Config {
	if t.MinVersion == "VersionTLS13" {
		config.MinVersion = tls.VersionTLS13
	}
	for _, name := range t.CipherSuites {
		config.CipherSuites = append(config.CipherSuites, cipherSuite(name))
	}
	return config
}

// cipherSuite returns 0 for an unknown name. The ChaCha20 suites also go by an older, shorter one.
func cipherSuite(name string) uint16 {
	if strings.HasSuffix(name, "_POLY1305") {
		name += "_SHA256"
	}
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		if suite.Name == name {
			return suite.ID
		}
	}
	return 0
}
