package auth

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/request/websocket"
	tokencache "k8s.io/apiserver/pkg/authentication/token/cache"
	tokenunion "k8s.io/apiserver/pkg/authentication/token/union"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
)

// acceptedFor is how long a good token is not checked again, and so how long one can outlive its
// expiry or the object that it is bound to. It is kube-apiserver's figure.
const acceptedFor = 10 * time.Second

func (a *Auth) newAuthenticator(config *Config, keys Keys, tokens authenticator.Token) authenticator.Request {
	var ways []authenticator.Request
	if keys.ProxyCAs != nil {
		proxies := &certificates{roots: keys.ProxyCAs, now: a.options.Now}
		ways = append(ways, newFrontProxy(config.settings.RequestHeader, proxies))
	}
	if keys.ClientCAs != nil {
		users := &certificates{roots: keys.ClientCAs, now: a.options.Now, ofUsers: true, revoked: a.options.Revoked}
		ways = append(ways, users)
	}
	static := authenticator.WrapAudienceAgnosticToken(keys.Issuer.Audiences(), config.tokens)
	for _, known := range []authenticator.Token{static, tokens} {
		ways = append(ways, bearertoken.New(known), websocket.NewProtocolAuthenticator(known))
	}
	outside := group.NewAuthenticatedGroupAdder(union.New(ways...))
	if config.anonymous.Enabled {
		// A credential that fails is an error, not anonymity.
		outside = union.NewFailOnError(outside, anonymous.NewAuthenticator(config.anonymous.Conditions))
	}
	return withInternalIdentities(outside)
}

// newTokenAuthenticator covers all but static tokens. It asks the webhook last, so that it is
// sent no token which is good otherwise.
func (a *Auth) newTokenAuthenticator(config *Config, issuer *accounts.Issuer) (authenticator.Token, providers, error) {
	audiences := issuer.Audiences()
	signed, err := issuer.Authenticator(a.bound)
	if err != nil {
		return nil, nil, err
	}
	costly := []authenticator.Token{signed}
	if config.settings.BootstrapTokens {
		costly = append(costly, authenticator.WrapAudienceAgnosticToken(audiences, &a.bootstrap))
	}
	var known providers
	if previous := a.current.Load(); previous != nil {
		known = previous.providers
	}
	external, used, err := newOIDC(config.issuers, config.settings.SigningAlgorithms, known, a.options.Now)
	if err != nil {
		return nil, nil, fmt.Errorf("authentication config %s: %w", config.settings.ConfigFile, err)
	}
	costly = append(costly, authenticator.WrapAudienceAgnosticToken(audiences, external))
	if config.tokenHook != nil {
		costly = append(costly, config.tokenHook)
	}
	return forAudiences(audiences, tokencache.New(tokenunion.New(costly...), false, acceptedFor, 0)), used, nil
}

// forAudiences asks for a token that is meant for this server, unless a TokenReview has named others.
func forAudiences(audiences authenticator.Audiences, tokens authenticator.Token) authenticator.Token {
	return authenticator.TokenFunc(func(ctx context.Context, token string) (*authenticator.Response, bool, error) {
		if _, named := authenticator.AudiencesFrom(ctx); !named {
			ctx = authenticator.WithAudiences(ctx, audiences)
		}
		return tokens.AuthenticateToken(ctx, token)
	})
}

// withInternalIdentities accepts an identity that the internal socket has established, and denies
// it to every credential from outside.
func withInternalIdentities(outside authenticator.Request) authenticator.Request {
	return authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		if who, ok := identity.From(r.Context()); ok {
			return &authenticator.Response{User: who}, true, nil
		}
		response, ok, err := outside.AuthenticateRequest(r)
		if ok && identity.Reserved(response.User.GetName(), response.User.GetGroups()) {
			return nil, false, reservedError(response.User.GetName())
		}
		return response, ok, err
	})
}

func reservedError(name string) error {
	return fmt.Errorf("user %q has a name or group that starts with %q, which is reserved for the host and its plugins",
		name, identity.Prefix)
}
