package pki

import (
	"crypto/x509"
	"fmt"
	"net"
	"net/url"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// WriteKubeconfig writes a self-contained kubeconfig, with mode 0600, that reaches the server at
// address (host:port) as the administrator. A wildcard host becomes loopback.
func (m *Material) WriteKubeconfig(path, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	if isWildcard(host) {
		host = "127.0.0.1"
	}
	key, err := encodeKey(m.admin.key)
	if err != nil {
		return err
	}
	const name, userName = "bulkhead", "bulkhead-admin"
	server := url.URL{Scheme: "https", Host: net.JoinHostPort(host, port)}
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server:                   server.String(),
			TLSServerName:            serverName(m.servingCertificate().Leaf, host),
			CertificateAuthorityData: m.Trust(),
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{userName: {
			ClientCertificateData: encodeCertificates(m.admin.cert.Raw),
			ClientKeyData:         key,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: userName}},
		CurrentContext: name,
	})
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return writeFile(path, data, 0o600)
}

// serverName returns a name that cert is good for, if it isn't good for host.
func serverName(cert *x509.Certificate, host string) string {
	switch {
	case cert.VerifyHostname(host) == nil:
		return ""
	case len(cert.DNSNames) > 0:
		return strings.Replace(cert.DNSNames[0], "*", "bulkhead", 1)
	case len(cert.IPAddresses) > 0:
		return cert.IPAddresses[0].String()
	}
	return ""
}
