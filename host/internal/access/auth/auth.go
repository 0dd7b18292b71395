// Package auth decides who sent a request and whether they may make it.
package auth

import (
	"context"
	"crypto/x509"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
)

// Options holds what lasts for the whole run.
type Options struct {
	// Config decides whether RBAC can ever be used.
	Config *Config
	Client corev1client.CoreV1Interface
	// Informers must not have been started.
	Informers informers.SharedInformerFactory
	// Informing is the life of the informers that are started only when a node comes.
	Informing context.Context
	Logger    hclog.Logger
	// Revoked, if set, may refuse a user's certificate that has been verified.
	Revoked func(*http.Request, *x509.Certificate) error
	// Now defaults to time.Now.
	Now func() time.Time
}

// Auth answers with the Checks that a request is bound to, and for work that belongs to no request,
// with those last put to Use.
type Auth struct {
	Authenticator authenticator.Request
	Authorizer    authorizer.Authorizer
	// RuleResolver serves SelfSubjectRulesReview.
	RuleResolver authorizer.RuleResolver
	// RBAC reports whether that mode is on, and so needs its bootstrap policy.
	RBAC bool

	options   Options
	cached    map[string]mode
	bound     *accounts.Objects
	current   current
	bootstrap bootstrapTokens
}

// Keys are what credentials are verified against.
type Keys struct {
	// ClientCAs verifies client certificates. Without it none is accepted.
	ClientCAs *x509.CertPool
	// ProxyCAs verifies front proxies, likewise.
	ProxyCAs *x509.CertPool
	Issuer   *accounts.Issuer
}

// Checks is authentication and authorization under one Config. What it has cached ends with it.
type Checks struct {
	Issuer *accounts.Issuer

	authenticator   authenticator.Request
	authorizer      authorizer.Authorizer
	rules           authorizer.RuleResolver
	providers       providers
	bootstrapTokens bool
}

// New asks the factory for the informers that are needed. Call Use before any request comes.
func New(options Options) *Auth {
	if options.Now == nil {
		options.Now = time.Now
	}
	a := &Auth{
		RBAC: options.Config.uses(modeRBAC), options: options, cached: map[string]mode{},
		bound: accounts.NewObjects(options.Client, options.Informers),
	}
	a.bootstrap.client = options.Client
	a.Authenticator, a.Authorizer, a.RuleResolver = &a.current, &a.current, &a.current
	a.cached[modeNode] = newNode(options.Informing, options.Informers)
	if a.RBAC {
		a.cached[modeRBAC] = newRBAC(options.Informers)
	}
	return a
}

// Prepare builds Checks, and changes nothing.
func (a *Auth) Prepare(config *Config, keys Keys) (checks *Checks, err error) {
	checks = &Checks{Issuer: keys.Issuer, bootstrapTokens: config.settings.BootstrapTokens}
	if checks.authorizer, checks.rules, err = a.newAuthorizer(config); err != nil {
		return nil, err
	}
	var tokens authenticator.Token
	if tokens, checks.providers, err = a.newTokenAuthenticator(config, keys.Issuer); err != nil {
		return nil, err
	}
	checks.authenticator = a.newAuthenticator(config, keys, tokens)
	if config.anonymousOverruled {
		a.options.Logger.Warn("anonymous requests are refused, because the AlwaysAllow mode would let them do anything")
	}
	return checks, nil
}

// Use puts checks in force for work that is bound to none.
func (a *Auth) Use(checks *Checks) {
	a.bootstrap.enable(checks.bootstrapTokens)
	a.current.Store(checks)
}

// Close ends the watch of bootstrap tokens.
func (a *Auth) Close() { a.bootstrap.enable(false) }

// Issuer returns what signs the ServiceAccount tokens of a request.
func (a *Auth) Issuer(ctx context.Context) *accounts.Issuer { return a.current.of(ctx).Issuer }
