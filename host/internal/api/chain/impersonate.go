package chain

import (
	"fmt"
	"net/http"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters/impersonation"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

func impersonate(authz authorizer.UnconditionalAuthorizer) Stage {
	return func(next http.Handler) http.Handler {
		statuses := runtime.NewScheme()
		statuses.AddUnversionedTypes(metav1.Unversioned, &metav1.Status{})
		checked := impersonation.WithConstrainedImpersonation(next, authz, serializer.NewCodecFactory(statuses))
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !asksToImpersonate(r.Header) {
				next.ServeHTTP(w, r)
				return
			}
			name := r.Header.Get(authenticationv1.ImpersonateUserHeader)
			if identity.Reserved(name, r.Header.Values(authenticationv1.ImpersonateGroupHeader)) {
				forbid(w, r, apierrors.NewForbidden(schema.GroupResource{Resource: "users"}, name,
					fmt.Errorf("users and groups that start with %q can't be impersonated", identity.Prefix)))
				return
			}
			checked.ServeHTTP(w, r)
		})
	}
}

// refuseImpersonation stands in where the stage is not listed. Ignoring the headers would run the
// request with the sender's own permissions, which are usually the greater.
func refuseImpersonation(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asksToImpersonate(r.Header) {
			respond.Error(w, r,
				apierrors.NewBadRequest(`impersonation is off: the server's chain does not list "impersonate"`))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func asksToImpersonate(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "Impersonate-") {
			return true
		}
	}
	return false
}
