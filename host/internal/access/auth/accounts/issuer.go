// Package accounts signs and checks ServiceAccount tokens, and publishes the keys that verify them.
package accounts

import (
	"context"
	"crypto"
	"fmt"
	"time"

	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	accountnames "k8s.io/apiserver/pkg/authentication/serviceaccount"
	tokenjwt "k8s.io/apiserver/pkg/authentication/token/jwt"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/kubernetes/pkg/apis/authentication"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/serviceaccount"

	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// Issuer is one reading of the settings and the keys.
type Issuer struct {
	settings  config.ServiceAccounts
	generator serviceaccount.TokenGenerator
	keys      serviceaccount.PublicKeysGetter
	// files are the keys that are not the cluster's own.
	files *pki.AccountKeys
}

// Check reports what Load would refuse in the user's files. It writes nothing.
func Check(settings config.ServiceAccounts) error {
	keys, err := pki.ReadAccountKeys(settings.SigningKeyFile, settings.KeyFiles)
	if err == nil && keys.Signer != nil {
		_, err = newIssuer(settings, keys, nil)
	}
	return err
}

// Load reads the user's keys, in dir too. own are the cluster's, of which the first signs unless the settings
// name a key.
func Load(settings config.ServiceAccounts, dir string, own []crypto.Signer) (*Issuer, error) {
	files, err := pki.ReadAccountKeys(settings.SigningKeyFile, settings.KeyFiles)
	if err == nil {
		err = files.TrustFolder(dir, own)
	}
	if err != nil {
		return nil, err
	}
	return newIssuer(settings, files, own)
}

// With returns an Issuer with other keys of the cluster's own. It reads no file.
func (i *Issuer) With(own []crypto.Signer) (*Issuer, error) {
	return newIssuer(i.settings, i.files, own)
}

func newIssuer(settings config.ServiceAccounts, files *pki.AccountKeys, own []crypto.Signer) (*Issuer, error) {
	keys := files.With(own)
	generator, err := serviceaccount.JWTTokenGenerator(settings.Issuers[0], keys.Signer)
	if err != nil {
		return nil, fmt.Errorf("service account signing key %s: %w", settings.SigningKeyFile, err)
	}
	verifiers := make([]any, len(keys.Verifiers))
	for i, key := range keys.Verifiers {
		verifiers[i] = key
	}
	getter, err := serviceaccount.StaticPublicKeysGetter(verifiers)
	if err != nil {
		return nil, fmt.Errorf("service account keys: %w", err)
	}
	return &Issuer{settings: settings, generator: generator, keys: getter, files: files}, nil
}

// Audiences are the names that this server answers to in a token.
func (i *Issuer) Audiences() authenticator.Audiences { return i.settings.APIAudiences() }

// Subject is whom a token is for, and what it dies with. A Node beside a Pod is only information.
type Subject struct {
	Account *core.ServiceAccount
	Pod     *core.Pod
	Secret  *core.Secret
	Node    *core.Node
}

// Issue signs a token. It shortens the expiry in spec to the longest that is allowed.
func (i *Issuer) Issue(ctx context.Context, subject Subject, spec *authentication.TokenRequestSpec) (string, error) {
	limit := int64(i.settings.MaxExpiration / time.Second)
	if limit > 0 && spec.ExpirationSeconds > limit {
		warning.AddWarning(ctx, "", fmt.Sprintf("requested expiration of %d seconds shortened to %d seconds",
			spec.ExpirationSeconds, limit))
		spec.ExpirationSeconds = limit
	}
	lifetime, staleAfter := spec.ExpirationSeconds, int64(0)
	// This odd lifetime marks the token that admission mounts in every Pod. Not all programs read
	// that file again, so the token outlives its stated expiry, and its late use is audited.
	mounted := subject.Pod != nil && lifetime == serviceaccount.WarnOnlyBoundTokenExpirationSeconds
	if mounted && i.settings.ExtendExpiration &&
		len(authenticator.Audiences(spec.Audiences).Intersect(i.Audiences())) == len(spec.Audiences) {
		lifetime, staleAfter = serviceaccount.ExpirationExtensionSeconds, lifetime
	}
	public, private, err := serviceaccount.Claims(*subject.Account, subject.Pod, subject.Secret, subject.Node, nil, nil,
		lifetime, staleAfter, spec.Audiences, nil)
	if err != nil {
		return "", err
	}
	token, err := i.generator.GenerateToken(ctx, public, private)
	if err != nil {
		return "", fmt.Errorf("signing a token: %w", err)
	}
	if public.ID != "" {
		audit.AddAuditAnnotation(ctx, accountnames.IssuedCredentialIDAuditAnnotationKey,
			tokenjwt.CredentialIDForJTI(public.ID))
	}
	return token, nil
}
