// Package identity names the host and its plugins as API users.
//
// Their tokens are known only to the handler of the internal socket, so one that leaks is of no
// use from outside.
package identity

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"
)

const (
	// Prefix starts every user and group name that is reserved for internal identities.
	Prefix = "system:bulkhead:"
	// Group holds the host and all plugins.
	Group = Prefix + "internal"

	host = "host"
)

// ErrUnverifiable is an authenticator's failure that says nothing about the credential.
var ErrUnverifiable = errors.New("the token can't be checked now, since the object that it is bound to can't be read")

// ErrRevocationsUnknown is the same for a client certificate.
var ErrRevocationsUnknown = errors.New("the certificate can't be checked now, since the revocations can't be read")

// Host returns the identity of the host's own informers and hooks.
func Host() user.Info { return internal(host) }

// Plugin returns the identity of the named plugin.
func Plugin(name string) user.Info { return internal("plugin:" + name) }

// system:masters is the one thing that authorizers, RBAC's escalation checks and admission
// plugins all let through.
func internal(name string) user.Info {
	return &user.DefaultInfo{
		Name:   Prefix + name,
		Groups: []string{Group, user.SystemPrivilegedGroup, user.AllAuthenticated},
	}
}

type contextKey struct{}

// With marks a request as coming from who, with no further authentication.
func With(ctx context.Context, who user.Info) context.Context {
	return context.WithValue(ctx, contextKey{}, who)
}

// From returns the internal identity that a request comes from, if it does.
func From(ctx context.Context) (user.Info, bool) {
	who, ok := ctx.Value(contextKey{}).(user.Info)
	return who, ok
}

// IsHost reports whether a request comes from the host itself.
func IsHost(ctx context.Context) bool {
	who, ok := From(ctx)
	return ok && who.GetName() == Prefix+host
}

// Requester is the user of a request, for imported code that passes the user on but not the context.
type Requester struct {
	user.Info
	Request context.Context
}

// Reserved reports whether a user name, or one of the groups, is for internal identities only.
func Reserved(name string, groups []string) bool {
	return hasPrefix(name) || slices.ContainsFunc(groups, hasPrefix)
}

func hasPrefix(name string) bool { return strings.HasPrefix(name, Prefix) }
