package verbs

import (
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// checkMediaTypes is the coarse check that kube-apiserver makes while routing.
func checkMediaTypes(r *http.Request, resource *catalog.Resource, verb string) error {
	if verb == "patch" {
		if err := respond.CheckContentType(r, resource.PatchTypes()); err != nil {
			return err
		}
	}
	offers := resource.Model.Serializers.SupportedMediaTypes()
	available := respond.MediaTypes(offers)
	if resource.Stream != nil {
		available = slices.Insert(available, 0, "text/plain")
	}
	if verb == "list" || verb == "watch" {
		available = append(available, streamTypes(offers)...)
	}
	return respond.CheckAccept(r, available)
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
