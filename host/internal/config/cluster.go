package config

import (
	"crypto/tls"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Tolerations is how long a Pod that says nothing else stays on a node that is in trouble.
type Tolerations struct {
	NotReady    time.Duration `koanf:"notReady"`
	Unreachable time.Duration `koanf:"unreachable"`
}

var signingAlgorithms = []string{"RS256", "RS384", "RS512", "ES256", "ES384", "ES512", "PS256", "PS384", "PS512"}

// cluster checks the settings by which a server fits into a cluster that others have set up.
func (v *validator) cluster(s *Settings) {
	address, err := netip.ParseAddr(s.AdvertiseAddress)
	v.require(s.AdvertiseAddress == "" || err == nil, "advertiseAddress", "must be an IP address, but is %q", s.AdvertiseAddress)
	if address.IsUnspecified() {
		s.AdvertiseAddress = ""
	}
	v.require(s.ExternalHost == "" || isHost(s.ExternalHost), "externalHost", "must be a host name with no scheme or port, but is %q", s.ExternalHost)
	v.notNegative("tolerations.notReady", s.Tolerations.NotReady)
	v.notNegative("tolerations.unreachable", s.Tolerations.Unreachable)
	for _, name := range s.Authentication.SigningAlgorithms {
		v.oneOf("authentication.signingAlgorithms", name, signingAlgorithms...)
	}
	v.oneOf("tls.minVersion", s.TLS.MinVersion, "VersionTLS12", "VersionTLS13")
	for _, name := range s.TLS.CipherSuites {
		v.require(cipherSuite(name) != 0, "tls.cipherSuites", "must hold names such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, but has %q", name)
	}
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
