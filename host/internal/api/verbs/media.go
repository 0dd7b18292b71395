package verbs

import (
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// checkMediaTypes is the coarse check that kube-apiserver makes while routing, with answers of its
// own. It looks at bare media types only; negotiation looks at their parameters later.
func checkMediaTypes(r *http.Request, resource *catalog.Resource, verb string) error {
	if verb == "patch" && !namesOneOf(r.Header.Get("Content-Type"), func(name string) bool { return slices.Contains(patchTypes, name) }) {
		return apierrors.NewGenericServerResponse(http.StatusUnsupportedMediaType, "", schema.GroupResource{}, "", "415: Unsupported Media Type", 0, false)
	}
	offers, accept := resource.Model.Serializers.SupportedMediaTypes(), r.Header.Get("Accept")
	offered := func(name string) bool {
		if resource.Stream != nil && name == "text/plain" {
			return true
		}
		return name == "*/*" || slices.ContainsFunc(offers, func(offer runtime.SerializerInfo) bool { return offer.MediaType == name })
	}
	if accept == "" || namesOneOf(accept, offered) {
		return nil
	}
	available := respond.MediaTypes(offers)
	if resource.Stream != nil {
		available = slices.Insert(available, 0, "text/plain")
	}
	if verb == "list" || verb == "watch" {
		available = append(available, streamTypes(offers)...)
	}
	return apierrors.NewGenericServerResponse(http.StatusNotAcceptable, "", schema.GroupResource{}, "",
		"406: Not Acceptable\n\nAvailable representations: "+strings.Join(available, ", "), 0, false)
}

func namesOneOf(header string, wanted func(mediaType string) bool) bool {
	for clause := range strings.SplitSeq(header, ",") {
		if name, _, _ := strings.Cut(clause, ";"); wanted(strings.TrimSpace(name)) {
			return true
		}
	}
	return false
}

// streamTypes names the offers that can carry a watch.
func streamTypes(offers []runtime.SerializerInfo) []string {
	var names []string
	for _, offer := range offers {
		if offer.StreamSerializer != nil {
			names = append(names, offer.MediaType+";stream=watch")
		}
	}
	return names
}
