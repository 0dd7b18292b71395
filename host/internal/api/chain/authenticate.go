package chain

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

func authenticate(authn authenticator.Request, audit Audit, observer Observer, logger hclog.Logger) Stage {
	refuse := audit.refusal(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		closeMultiplexed(w, r)
		respond.Error(w, r, apierrors.NewUnauthorized("Unauthorized"))
	}))
	putOff := func(why error) http.Handler {
		return audit.refusal(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			respond.Error(w, r, apierrors.NewServiceUnavailable(why.Error()))
		}))
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			start := time.Now()
			response, ok, err := authn.AuthenticateRequest(r)
			if err != nil || !ok {
				result := "failure"
				if err != nil {
					result = "error"
					logger.Info("cannot authenticate a request", "from", r.RemoteAddr, "error", err.Error())
				}
				observer.Authenticated(result, time.Since(start))
				switch {
				case errors.Is(err, identity.ErrUnverifiable):
					putOff(identity.ErrUnverifiable).ServeHTTP(w, r)
				case errors.Is(err, identity.ErrRevocationsUnknown):
					putOff(identity.ErrRevocationsUnknown).ServeHTTP(w, r)
				default:
					refuse.ServeHTTP(w, r)
				}
				return
			}
			observer.Authenticated("success", time.Since(start))
			if response.User.GetName() == user.Anonymous ||
				slices.Contains(response.User.GetGroups(), user.AllUnauthenticated) {
				closeMultiplexed(w, r)
			}
			removeCredentials(r.Header)
			next.ServeHTTP(w, r.WithContext(request.WithUser(r.Context(), response.User)))
		})
	}
}

// closeMultiplexed denies strangers a lasting HTTP/2 connection, on which opening and resetting
// streams costs them nothing and the server much.
func closeMultiplexed(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 2 {
		w.Header().Set("Connection", "close")
	}
}

// removeCredentials keeps from delegates the client's secret, and the headers by which a proxy
// vouches for a user.
func removeCredentials(header http.Header) {
	for name := range header {
		switch name {
		case "Authorization", "X-Remote-User", "X-Remote-Uid", "X-Remote-Group":
			delete(header, name)
		default:
			if strings.HasPrefix(name, "X-Remote-Extra-") {
				delete(header, name)
			}
		}
	}
}
