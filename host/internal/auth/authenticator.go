package auth

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/request/websocket"

	"github.com/bulkhead-project/bulkhead/host/internal/auth/identity"
)

// NewAuthenticator is the part of New that reads files, and needs no informers.
func NewAuthenticator(options Options) (authenticator.Request, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Anonymous && slices.Contains(options.Modes, modeAlwaysAllow) {
		options.Logger.Warn("anonymous requests are refused, because the AlwaysAllow mode would let them do anything")
		options.Anonymous = false
	}
	var tokens Tokens
	if options.TokenFile != "" {
		var err error
		if tokens, err = ReadTokenFile(options.TokenFile); err != nil {
			return nil, err
		}
	}
	var ways []authenticator.Request
	if options.ClientCAs != nil {
		ways = append(ways, &certificates{roots: options.ClientCAs, now: options.Now})
	}
	// These are asked even with no token file: an unknown token is a failure, not anonymity.
	ways = append(ways, bearertoken.New(tokens), websocket.NewProtocolAuthenticator(tokens))
	outside := group.NewAuthenticatedGroupAdder(union.New(ways...))
	if options.Anonymous {
		outside = union.NewFailOnError(outside, anonymous.NewAuthenticator(nil))
	}
	return withInternalIdentities(outside), nil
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
	return fmt.Errorf("user %q has a name or group that starts with %q, which is reserved for the host and its plugins", name, identity.Prefix)
}
