package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
)

const (
	// maxNameBytes has room for a node's user, and keeps a revocation's key within every store's limit.
	maxNameBytes = 512
	maxListed    = 100
)

// Order asks for a user's client certificate, or for a node's serving certificate.
type Order struct {
	User   string   `json:"user,omitempty"`
	Groups []string `json:"groups,omitempty"`

	Node  string   `json:"node,omitempty"`
	Hosts []string `json:"hosts,omitempty"`

	Lifetime time.Duration `json:"lifetimeNanos"`
	// PublicKey is in PKIX's DER. The private key never leaves whoever asks.
	PublicKey []byte `json:"publicKey"`
}

// CheckUser refuses a name that no certificate can log in under, or that would not read as what it is.
func CheckUser(name string) error {
	return checkName("user", name, user.Anonymous, user.APIServerUser)
}

func checkName(kind, name string, reserved ...string) error {
	switch {
	case name == "":
		return fmt.Errorf("the %s has no name", kind)
	case len(name) > maxNameBytes:
		return fmt.Errorf("a %s's name may have %d bytes, but one has %d", kind, maxNameBytes, len(name))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("the %s %q has a character that can't be shown; remove it", kind, name)
	case strings.TrimSpace(name) != name:
		return fmt.Errorf("the %s %q starts or ends with a space; remove it", kind, name)
	case identity.Reserved(name, nil) || slices.Contains(reserved, name):
		return fmt.Errorf("the %s %q is reserved for the server's own use; choose another name", kind, name)
	}
	return nil
}

// Check refuses what no server would sign.
func (o Order) Check() error {
	switch {
	case o.Lifetime < time.Second:
		return fmt.Errorf("a certificate must last at least 1s, but %s was asked for", o.Lifetime)
	case len(o.Groups)+len(o.Hosts) > maxListed:
		return fmt.Errorf("a certificate may name at most %d groups or hosts", maxListed)
	case o.User == "" && len(o.Groups) == 0 && o.Node != "":
		_, err := o.nodeTemplate()
		return err
	case o.Node != "" || len(o.Hosts) > 0:
		return errors.New("a certificate is for a user and its groups, or for a node and its hosts")
	case strings.HasPrefix(o.User, serviceaccount.ServiceAccountUsernamePrefix):
		return fmt.Errorf("the user %q is reserved for a ServiceAccount, and a certificate would outlive that; "+
			"use 'kubectl create token'", o.User)
	}
	problems := []error{CheckUser(o.User)}
	for _, group := range o.Groups {
		problems = append(problems, checkName("group", group, user.AllUnauthenticated))
	}
	return errors.Join(problems...)
}

// nodeTemplate keeps a node from passing for the API server, since one CA signs for both.
func (o Order) nodeTemplate() (*x509.Certificate, error) {
	if len(validation.IsDNS1123Subdomain(o.Node)) > 0 {
		return nil, fmt.Errorf("%q is no node's name; give the one that 'kubectl get nodes' shows", o.Node)
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "system:node:" + o.Node, Organization: []string{user.NodesGroup}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if err := setNames(template, append([]string{o.Node}, o.Hosts...)); err != nil {
		return nil, err
	}
	for _, name := range template.DNSNames {
		if name == OwnName || slices.Contains(serviceNames, name) || strings.HasPrefix(name, "*") {
			return nil, fmt.Errorf("a node's certificate can't name %q, since it could pass for the API server", name)
		}
	}
	return template, nil
}

// Fill signs an order. The certificate ends no later than the CA. Only the API server may answer at serviceIPs.
func (m *Material) Fill(order Order, serviceIPs []string) (*x509.Certificate, error) {
	if err := order.Check(); err != nil {
		return nil, err
	}
	key, err := x509.ParsePKIXPublicKey(order.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("the public key: %w", err)
	}
	template := m.clientTemplate(order.User, slices.Compact(slices.Sorted(slices.Values(order.Groups))))
	if order.Node != "" {
		template, _ = order.nodeTemplate() // Check has passed.
	}
	for _, address := range serviceIPs {
		if template.VerifyHostname(address) == nil {
			return nil, fmt.Errorf("a node's certificate can't name %s, the address of the kubernetes Service", address)
		}
	}
	return m.sign(template, key, min(order.Lifetime, m.options.Authority.Certificate.NotAfter.Sub(m.options.Now())))
}

// Login returns what a client needs to use cert with the server at address, which is HOST:PORT.
func (m *Material) Login(cert *x509.Certificate, address string) Login {
	return Login{Server: URLOf(address), Trust: m.Trust(), Certificate: encodeCertificates(cert.Raw)}
}
