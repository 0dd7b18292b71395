// Package delegate is the contract of plugins that serve API group versions of their own.
//
// A delegate tells the host which group versions it owns, so no other request ever reaches it or
// waits for it. The host has authenticated and authorized each request that it passes on.
package delegate

import (
	"context"
	"encoding/json"
	"net/http"
)

// Delegate is what a plugin implements. Its methods are called concurrently.
type Delegate interface {
	// Routes calls push with all that the plugin owns, and again after each change, until ctx ends.
	// The first call must wait until the plugin knows all of it, even if that is nothing: until
	// then the host answers 503 at /apis and where it would answer 404, or keeps the routes of the
	// process before. Calls to push must not overlap, and it keeps nothing that it is given.
	Routes(ctx context.Context, host Host, push func([]Route)) error

	// ServeHTTP answers a request for one of the routes, and 404 to any other. A request can be for
	// a route that was just withdrawn, or come before the first push, in which case it should wait.
	// UserFrom gives its user. The ResponseWriter can flush, and can be hijacked for an upgrade.
	// The context has a deadline unless the request is long-running, as a watch is. It ends when
	// the client has gone and, if it has no deadline, when the plugin drains.
	http.Handler
}

// Host is what a delegate is told about the server that it is part of.
type Host struct {
	// Builtin lists the group versions compiled into the host.
	Builtin []API
	// ClientCAs holds the authorities of client certificates, in PEM.
	ClientCAs []byte
}

// API is a group version and its place in discovery, where higher priorities come first.
type API struct {
	Group, Version                 string
	GroupPriority, VersionPriority int32
}

// Route claims /apis/GROUP/VERSION and all below it. The host ignores one for the core group or
// for apiregistration.k8s.io.
//
// The documents of one push may total 48 MiB. Beyond that the largest OpenAPIV2 are left out, and
// then the largest Resources, whose routes become Stale.
type Route struct {
	API
	// Resources is for discovery: a JSON array of apidiscovery.k8s.io/v2 APIResourceDiscovery, or empty.
	Resources json.RawMessage
	// Stale tells clients that the resources could not be found out, rather than that there are none.
	Stale bool
	// OpenAPIV2 is a document in JSON, or empty. The host merges the route's own paths into its own.
	OpenAPIV2 json.RawMessage
	// OpenAPIV3Hash, if set, has the host ask for /openapi/v3/apis/GROUP/VERSION in JSON, and keep the
	// answer until the hash changes. Without it, the host converts OpenAPIV2.
	OpenAPIV3Hash string
	// Local makes the route claim nothing. It only gives its priorities to a later delegate's API.
	Local bool
}

// User is who a request is from, after any impersonation.
type User struct {
	Name, UID string
	Groups    []string
	Extra     map[string][]string
}

type userKey struct{}

// WithUser returns a context for a request from user.
func WithUser(ctx context.Context, user User) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

// UserFrom returns the user of a request's context.
func UserFrom(ctx context.Context) User {
	user, _ := ctx.Value(userKey{}).(User)
	return user
}
