package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	gooidc "github.com/coreos/go-oidc"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/token/union"
	"k8s.io/apiserver/plugin/pkg/authenticator/token/oidc"
	certutil "k8s.io/client-go/util/cert"
)

const (
	providerTimeout = 10 * time.Second
	// rediscoverAfter keeps a stream of tokens from becoming a stream of calls to a provider that is down.
	rediscoverAfter   = time.Second
	maxDiscoveryBytes = 1 << 20
)

// provider says where an issuer's keys are found, and whom to trust on the way.
type provider struct{ issuer, discoveryURL, authority string }

// providers holds the keys of each.
type providers map[provider]*providerKeys

// newOIDC takes over the keys in known, so that a reload locks nobody out while a provider is down.
func newOIDC(
	issuers []apiserver.JWTAuthenticator, algorithms []string, known providers, now func() time.Time,
) (authenticator.Token, providers, error) {
	if len(algorithms) == 0 {
		algorithms = oidc.AllValidSigningAlgorithms()
	}
	var ways []authenticator.Token
	used := providers{}
	for _, jwt := range issuers {
		from := provider{jwt.Issuer.URL, jwt.Issuer.DiscoveryURL, jwt.Issuer.CertificateAuthority}
		keys := known[from]
		if keys == nil {
			client, err := from.client()
			if err != nil {
				return nil, nil, fmt.Errorf("issuer %s: %w", from.issuer, err)
			}
			keys = &providerKeys{provider: from, client: client, now: now}
		}
		used[from] = keys
		// Given keys, the imported authenticator does no discovery of its own, and starts nothing.
		jwt.Issuer.DiscoveryURL = ""
		way, err := oidc.New(context.Background(), oidc.Options{
			JWTAuthenticator: jwt, KeySet: keys, Client: keys.client, SupportedSigningAlgs: algorithms,
		})
		if err != nil {
			return nil, nil, fmt.Errorf("issuer %s: %w", from.issuer, err)
		}
		ways = append(ways, way)
	}
	return union.NewFailOnError(ways...), used, nil
}

func (p provider) client() (*http.Client, error) {
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if p.authority != "" {
		var err error
		if trust.RootCAs, err = certutil.NewPoolFromBytes([]byte(p.authority)); err != nil {
			return nil, err
		}
	}
	return &http.Client{
		Transport: utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: trust}), Timeout: providerTimeout,
	}, nil
}

// providerKeys finds a provider's keys when the first of its tokens comes. The provider may run in
// the cluster that this server is yet to serve, so neither a start nor a reload waits for it.
type providerKeys struct {
	provider provider
	client   *http.Client
	now      func() time.Time

	mutex    sync.Mutex
	keys     gooidc.KeySet
	failure  error
	failedAt time.Time
}

func (p *providerKeys) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	keys, err := p.keySet()
	if err != nil {
		return nil, fmt.Errorf("finding the keys of %s: %w", p.provider.issuer, err)
	}
	return keys.VerifySignature(ctx, token)
}

func (p *providerKeys) keySet() (gooidc.KeySet, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.keys == nil && p.now().Sub(p.failedAt) >= rediscoverAfter {
		if p.keys, p.failure = p.discover(); p.failure != nil {
			p.failedAt = p.now()
		}
	}
	return p.keys, p.failure
}

func (p *providerKeys) discover() (gooidc.KeySet, error) {
	url := cmp.Or(p.provider.discoveryURL,
		strings.TrimSuffix(p.provider.issuer, "/")+"/.well-known/openid-configuration")
	response, err := p.client.Get(url)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	var document struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDiscoveryBytes)).Decode(&document); err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	if document.Issuer != p.provider.issuer {
		return nil, fmt.Errorf("%s describes another issuer, %q", url, document.Issuer)
	}
	if document.Keys == "" {
		return nil, fmt.Errorf("%s has no jwks_uri", url)
	}
	return gooidc.NewRemoteKeySet(gooidc.ClientContext(context.Background(), p.client), document.Keys), nil
}
