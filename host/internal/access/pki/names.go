package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// OwnName is the TLS server name in every kubeconfig that is handed out. It always gets the issued
// certificate, so no certificate that the operator adds, replaces or lets expire can break a kubeconfig.
const OwnName = "own-ca.bulkhead.invalid"

var (
	serviceNames = []string{
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	}
	loopbackNames = []string{"localhost", "127.0.0.1", "::1"}
)

// hostsOf lists the names and addresses under which the settings send clients to the server.
func hostsOf(settings *config.Settings) []string {
	listen, _, _ := net.SplitHostPort(settings.Listen) // Loading the settings has checked it.
	implied := []string{settings.AdvertiseAddress, settings.ExternalHost, listen}
	accounts := settings.Authentication.ServiceAccounts
	for _, link := range append(slices.Clone(accounts.Issuers), accounts.JWKSURI) {
		if parsed, err := url.Parse(link); err == nil && parsed.Scheme == "https" {
			implied = append(implied, parsed.Hostname())
		}
	}
	// These settings have other uses, and are not refused for what no certificate can name.
	implied = slices.DeleteFunc(implied, func(host string) bool {
		return isWildcard(host) || setNames(&x509.Certificate{}, []string{host}) != nil
	})
	return append(implied, settings.TLS.Hosts...)
}

func servingTemplate(hosts []string) (*x509.Certificate, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "bulkhead"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	return template, setNames(template, slices.Concat([]string{OwnName}, loopbackNames, serviceNames, hosts))
}

// setNames sorts them, so that two certificates can be compared.
func setNames(template *x509.Certificate, names []string) error {
	var addresses []netip.Addr
	for _, name := range names {
		if address, err := netip.ParseAddr(name); err == nil {
			addresses = append(addresses, address.WithZone("").Unmap())
			continue
		}
		// Underscores are not DNS, but container networks use them and TLS clients accept them.
		dnsName := strings.ToLower(name)
		if len(validation.IsDNS1123Subdomain(strings.ReplaceAll(strings.TrimPrefix(dnsName, "*."), "_", "-"))) > 0 {
			return fmt.Errorf("a serving certificate can't name %q: give a DNS name or an IP address, "+
				"with no scheme or port", name)
		}
		template.DNSNames = append(template.DNSNames, dnsName)
	}
	slices.Sort(template.DNSNames)
	template.DNSNames = slices.Compact(template.DNSNames)
	slices.SortFunc(addresses, netip.Addr.Compare)
	for _, address := range slices.Compact(addresses) {
		template.IPAddresses = append(template.IPAddresses, address.AsSlice())
	}
	return nil
}

func isWildcard(host string) bool {
	return host == "" || net.ParseIP(host).IsUnspecified()
}
