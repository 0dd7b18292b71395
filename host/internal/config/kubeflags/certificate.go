package kubeflags

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	cliflag "k8s.io/component-base/cli/flag"
)

// findCertificate serves the pair in --cert-dir unless the flags name another, and makes it if need be.
func (c *Command) findCertificate() error {
	if c.text("tls-cert-file")+c.text("tls-private-key-file") != "" {
		return nil
	}
	base := filepath.Join(cmp.Or(c.text("cert-dir"), "/var/run/kubernetes"), "apiserver")
	certFile, keyFile := base+".crt", base+".key"
	found, err := cert.CanReadCertAndKey(certFile, keyFile)
	if err == nil && !found {
		err = c.signCertificate(certFile, keyFile)
	}
	if err != nil {
		return fmt.Errorf("--cert-dir: %w; name another folder, "+
			"or give --tls-cert-file and --tls-private-key-file", err)
	}
	c.set("cert-dir", "tls.certFile", certFile)
	c.set("cert-dir", "tls.keyFile", keyFile)
	return nil
}

// signCertificate covers each name and address at which clients may look for the server.
func (c *Command) signCertificate(certFile, keyFile string) error {
	addresses := []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	bound, _ := utilnet.ResolveBindAddress(net.ParseIP(c.text("bind-address"))) // There may be no default route.
	for _, address := range []net.IP{bound, net.ParseIP(c.text("advertise-address"))} {
		if address != nil && !address.IsUnspecified() {
			addresses = append(addresses, address)
		}
	}
	primary, _, _ := strings.Cut(cmp.Or(c.text("service-cluster-ip-range"), defaultServiceRange), ",")
	if services, err := netip.ParsePrefix(strings.TrimSpace(primary)); err == nil {
		addresses = append(addresses, services.Masked().Addr().Next().AsSlice())
	}
	names := []string{"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"}
	host := cmp.Or(c.text("external-hostname"), "localhost")
	chain, key, err := cert.GenerateSelfSignedCertKey(host, addresses, names)
	if err != nil {
		return err
	}
	if err := keyutil.WriteKey(keyFile, key); err != nil {
		return err
	}
	return cert.WriteCert(certFile, chain)
}

// namedCertificate is an entry of tls.sni.
type namedCertificate struct {
	CertFile string   `yaml:"certFile"`
	KeyFile  string   `yaml:"keyFile"`
	Names    []string `yaml:"names"`
}

func namedCertificates(given []string) ([]namedCertificate, error) {
	var all []namedCertificate
	for _, argument := range given {
		var entry cliflag.NamedCertKey
		if err := entry.Set(argument); err != nil {
			return nil, fmt.Errorf("must be CERT,KEY or CERT,KEY:NAME,NAME, but is %q: %w", argument, err)
		}
		all = append(all, namedCertificate{CertFile: entry.CertFile, KeyFile: entry.KeyFile, Names: entry.Names})
	}
	return all, nil
}
