package accounts

import "k8s.io/kubernetes/pkg/serviceaccount"

// Document is one of those by which others verify this server's tokens.
type Document struct {
	Path, ContentType string
	Body              []byte
	// MaxAge is how many seconds a client may keep it.
	MaxAge int
}

// Documents returns the OpenID configuration and the key set of a server at address. It fails if
// the first issuer is not an https URL, which OpenID Connect requires and tokens do not.
func (i *Issuer) Documents(address string) ([]Document, error) {
	issuer := i.settings.Issuers[0]
	provider, err := serviceaccount.NewOpenIDMetadataProvider(issuer, i.settings.JWKSURI, address, i.keys)
	if err != nil {
		return nil, err
	}
	configuration := Document{Path: serviceaccount.OpenIDConfigPath, ContentType: "application/json"}
	configuration.Body, configuration.MaxAge = provider.GetConfigJSON()
	keys := Document{Path: serviceaccount.JWKSPath, ContentType: "application/jwk-set+json"}
	keys.Body, keys.MaxAge = provider.GetKeysetJSON()
	return []Document{configuration, keys}, nil
}
