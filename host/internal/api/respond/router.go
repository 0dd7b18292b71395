package respond

import (
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kube-apiserver's router refuses some requests before any handler sees them, in words of its own.
// It looks at bare media types only; negotiation looks at their parameters later.

// NoRoute is the router's 404 or 405.
func NoRoute(code int) error { return routerRefusal(code, "") }

// CheckContentType is the router's 415, unless the request's body is of a type that is accepted.
func CheckContentType(r *http.Request, accepted []string) error {
	if namesAny(r.Header.Get("Content-Type"), accepted) {
		return nil
	}
	return routerRefusal(http.StatusUnsupportedMediaType, "415: Unsupported Media Type")
}

// CheckAccept is the router's 406, unless the client takes a type that is available.
func CheckAccept(r *http.Request, available []string) error {
	accept := r.Header.Get("Accept")
	if accept == "" || namesAny(accept, available) || namesAny(accept, []string{"*/*"}) {
		return nil
	}
	return NoRepresentation(available...)
}

// NoRepresentation is the router's 406.
func NoRepresentation(available ...string) error {
	return routerRefusal(http.StatusNotAcceptable,
		"406: Not Acceptable\n\nAvailable representations: "+strings.Join(available, ", "))
}

func namesAny(header string, wanted []string) bool {
	for clause := range strings.SplitSeq(header, ",") {
		mediaType, _, _ := strings.Cut(clause, ";")
		if slices.Contains(wanted, strings.TrimSpace(mediaType)) {
			return true
		}
	}
	return false
}

func routerRefusal(code int, message string) error {
	return apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", message, 0, false)
}

// TooEarly takes the place of a 404 that may be false, on which a garbage collector would delete.
func TooEarly() error {
	return TryAgain("the request has been made before all known HTTP paths have been installed, please try again")
}

// TryAgain is a 503 that clients retry after a second.
func TryAgain(message string) error {
	err := apierrors.NewServiceUnavailable(message)
	err.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	return err
}
