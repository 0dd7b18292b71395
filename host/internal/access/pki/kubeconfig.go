package pki

import (
	"crypto"
	"net"
	"net/url"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Login is all of a kubeconfig but the key.
type Login struct {
	// Server is a URL.
	Server string `json:"server"`
	// Trust and Certificate are in PEM.
	Trust       []byte `json:"trust"`
	Certificate []byte `json:"certificate"`
}

// URLOf returns the URL of a server at HOST:PORT. A wildcard host becomes loopback.
func URLOf(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && isWildcard(host) {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	return (&url.URL{Scheme: "https", Host: address}).String()
}

// Kubeconfig returns a self-contained file, whose entries for the user and the context have these names.
func (l Login) Kubeconfig(user, context string, key crypto.Signer) ([]byte, error) {
	encodedKey, err := encodeKey(key)
	if err != nil {
		return nil, err
	}
	const cluster = "bulkhead"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			cluster: {Server: l.Server, TLSServerName: OwnName, CertificateAuthorityData: l.Trust},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			user: {ClientCertificateData: l.Certificate, ClientKeyData: encodedKey},
		},
		Contexts:       map[string]*clientcmdapi.Context{context: {Cluster: cluster, AuthInfo: user}},
		CurrentContext: context,
	})
}

// PEM returns the certificate and its key as one file.
func (l Login) PEM(key crypto.Signer) ([]byte, error) {
	encodedKey, err := encodeKey(key)
	return append(l.Certificate[:len(l.Certificate):len(l.Certificate)], encodedKey...), err
}
