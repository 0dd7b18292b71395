package routes

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// ownRoute is one of the routes below /bulkhead/. The chain has authorized its path, but roles grant
// every path freely, since on kube-apiserver no path reveals or changes an object. So the route also
// needs the rights that its effect would take by the ordinary API.
//
// Profiles and flow control's pages are not among these routes: they show what kube-apiserver shows
// on the same paths. A delegate plugin serves only resources, which the chain authorizes as such.
type ownRoute struct {
	method, path string
	needs        []right
	serve        http.HandlerFunc
}

func (rt router) ownRoutes() []ownRoute {
	return []ownRoute{
		// The status leaves out each part that its reader has no right to.
		{http.MethodGet, StatusPath, nil, document(runtime.ContentTypeJSON, rt.serveStatus).ServeHTTP},
		{http.MethodPost, ReloadPath, []right{toReload}, rt.Reloads.ServeHTTP},
		{http.MethodPost, BackupPath, onEverything("list"), rt.serveBackup},
		{http.MethodPost, CompactPath, onEverything("*"), rt.serveCompact},
		{http.MethodGet, KeysPath, []right{toListKeys}, rt.serveKeys},
		{http.MethodPost, RotatePath, []right{toChangeKeys}, rt.serveRotate},
		{http.MethodPost, RetirePath, []right{toChangeKeys}, rt.serveRetire},
		{http.MethodPost, CertificatesPath, onEverything("*"), rt.serveIssue},
		{http.MethodGet, RevocationsPath, []right{toListKeys}, rt.serveRevocations},
		{http.MethodPost, RevocationsPath, []right{toChangeKeys}, rt.serveRevoke},
	}
}

// right is a question to the authorizer, less the user.
type right = authorizer.AttributesRecord

// ownGroup names, for authorization only, what Bulkhead has and Kubernetes lacks. It serves no object.
const ownGroup = "bulkhead.io"

var (
	toReload      = onResource("update", ownGroup, "settings")
	toReadMetrics = right{Verb: "get", Path: "/metrics"}
)

// onResource is the right to use verb on a resource in all namespaces.
func onResource(verb, group, resource string) right {
	return right{Verb: verb, APIGroup: group, APIVersion: "*", Resource: resource, ResourceRequest: true}
}

// onEverything names Secrets too, since a webhook that keeps them from a user may let "*" pass.
func onEverything(verb string) []right {
	return []right{onResource(verb, "*", "*"), onResource(verb, "", "secrets")}
}

func (route ownRoute) guardedBy(authz authorizer.UnconditionalAuthorizer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := require(r.Context(), authz, route.needs...); err != nil {
			respond.Error(w, r, err)
			return
		}
		route.serve(w, r)
	})
}

// require fails unless the request's user has all the rights, and names the first that is missing.
func require(ctx context.Context, authz authorizer.UnconditionalAuthorizer, rights ...right) error {
	for _, asked := range rights {
		asked.User, _ = request.UserFrom(ctx)
		decision, reason, err := authz.Authorize(ctx, asked)
		switch {
		case decision == authorizer.DecisionAllow: // One authorizer's error does not undo another's permission.
		case err != nil:
			return apierrors.NewInternalError(err)
		default:
			return respond.Forbidden(asked, reason)
		}
	}
	return nil
}
