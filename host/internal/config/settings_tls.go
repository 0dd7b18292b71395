package config

import (
	"crypto/tls"
	"slices"
	"strings"
)

// TLS is the serving certificates: one that the server issues, and any that the files hold.
type TLS struct {
	// A serving certificate with its chain, in PEM. The one that the server issues is still served to its
	// kubeconfigs, and for names that this one lacks. It is picked up when it changes.
	// See docs/operate/reload.md#serving-certificates.
	CertFile string `json:"certFile" path:"true"`
	// That certificate's key, in PEM.
	KeyFile string `json:"keyFile" path:"true"`
	// The CAs of `certFile` and `sni`, which kubeconfigs and `kube-root-ca.crt` then trust besides the
	// server's own. Without it, they trust the last CA in `certFile`.
	CAFile string `json:"caFile" path:"true"`
	// Certificates for the names that clients ask for: `[{certFile: a.crt, keyFile: a.key, names: [a.test]}]`.
	// Without `names`, the certificate's own count. An address there stands for connections to that address.
	SNI []NamedCertificate `json:"sni"`
	// Further names and addresses for the certificate that the server issues. It has loopback, the `kubernetes`
	// Service, the ServiceAccount issuers, `listen`, `advertiseAddress` and `externalHost` anyway.
	Hosts []string `json:"hosts"`
	// The oldest protocol: `VersionTLS12` or `VersionTLS13`.
	MinVersion string `json:"minVersion" default:"VersionTLS12"`
	// The cipher suites of TLS 1.2, by their IANA names. Empty means Go's defaults.
	CipherSuites []string `json:"cipherSuites"`
}

// NamedCertificate is one entry of SNI.
type NamedCertificate struct {
	CertFile string   `json:"certFile" path:"true"`
	KeyFile  string   `json:"keyFile" path:"true"`
	Names    []string `json:"names"`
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
