// Package auth decides who sent a request and whether they may make it.
package auth

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"
)

// Options selects the ways to authenticate and to authorize.
type Options struct {
	// ClientCAs verifies client certificates. Without it none is accepted.
	ClientCAs *x509.CertPool
	// TokenFile, if set, is a CSV file of static bearer tokens.
	TokenFile string
	// Anonymous admits requests with no credentials, as system:anonymous.
	Anonymous bool
	// Modes are the authorizers, in the order that they are asked.
	Modes []string
	// Informers feeds RBAC. Call New before starting it.
	Informers informers.SharedInformerFactory
	Logger    hclog.Logger
	// Now defaults to time.Now.
	Now func() time.Time
}

// Auth is the configured authentication and authorization.
type Auth struct {
	Authenticator authenticator.Request
	Authorizer    authorizer.Authorizer
	// RuleResolver serves SelfSubjectRulesReview.
	RuleResolver authorizer.RuleResolver
	// RBAC reports whether that mode is on, and so needs its bootstrap policy.
	RBAC bool
}

// New reads the token file and builds the authenticator and the authorizer.
func New(options Options) (*Auth, error) {
	if err := ValidateModes(options.Modes); err != nil {
		return nil, err
	}
	a := &Auth{RBAC: slices.Contains(options.Modes, modeRBAC)}
	var err error
	if a.Authenticator, err = NewAuthenticator(options); err != nil {
		return nil, err
	}
	if a.Authorizer, a.RuleResolver, err = newAuthorizer(options.Modes, options.Informers); err != nil {
		return nil, err
	}
	return a, nil
}
