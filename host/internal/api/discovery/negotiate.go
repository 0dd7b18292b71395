package discovery

import (
	"net/http"
	"slices"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

const aggregatedParameters = ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

var (
	aggregatedKind = apidiscoveryv2.SchemeGroupVersion.WithKind("APIGroupDiscoveryList")

	// offers need no registered type, since each document states its own kind.
	offers     = serializer.NewCodecFactory(runtime.NewScheme()).SupportedMediaTypes()
	mediaTypes = respond.MediaTypes(offers)
)

// negotiateAggregated looks only at the clauses that ask for another kind, because the aggregated
// form wins wherever it stands in the header. The profile parameter is ignored: with no peer
// servers, every profile is the same document.
func negotiateAggregated(r *http.Request) (respond.Media, bool) {
	clauses := slices.DeleteFunc(strings.Split(r.Header.Get("Accept"), ","), func(clause string) bool {
		return !strings.Contains(clause, aggregatedKind.Kind)
	})
	narrowed := &http.Request{URL: r.URL, Header: http.Header{"Accept": {strings.Join(clauses, ",")}, "User-Agent": {r.UserAgent()}}}
	media, err := respond.Negotiate(narrowed, offers, func(_ string, as schema.GroupVersionKind) bool { return as == aggregatedKind })
	return media, err == nil && media.As == aggregatedKind
}

// checkRequest refuses what kube-apiserver's router refuses, in its words.
func checkRequest(r *http.Request) error {
	contentType, accept := r.Header.Get("Content-Type"), r.Header.Get("Accept")
	switch {
	case r.Method != http.MethodGet:
		return refusal(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
			"the server does not allow this method on the requested resource")
	case contentType != "" && !namesAny(contentType, mediaTypes...):
		return refusal(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
			"415: Unsupported Media Type")
	case accept != "" && !namesAny(accept, mediaTypes...) && !namesAny(accept, "*/*"):
		return refusal(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
			"406: Not Acceptable\n\nAvailable representations: "+strings.Join(mediaTypes, ", "))
	default:
		return nil
	}
}

// namesAny reports whether a header lists one of wanted, whatever its parameters.
func namesAny(header string, wanted ...string) bool {
	for clause := range strings.SplitSeq(header, ",") {
		mediaType, _, _ := strings.Cut(clause, ";")
		if slices.Contains(wanted, strings.TrimSpace(mediaType)) {
			return true
		}
	}
	return false
}

func refusal(code int32, reason metav1.StatusReason, message string) error {
	err := respond.Failure(code, reason, message)
	err.ErrStatus.Details = &metav1.StatusDetails{}
	return err
}
