package discovery

import (
	"net/http"
	"slices"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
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
	header := http.Header{"Accept": {strings.Join(clauses, ",")}, "User-Agent": {r.UserAgent()}}
	isAggregated := func(_ string, as schema.GroupVersionKind) bool { return as == aggregatedKind }
	media, err := respond.Negotiate(&http.Request{URL: r.URL, Header: header}, offers, isAggregated)
	return media, err == nil && media.As == aggregatedKind
}

// checkRequest refuses what kube-apiserver's router refuses, in its words.
func checkRequest(r *http.Request) error {
	if r.Method != http.MethodGet {
		return respond.NoRoute(http.StatusMethodNotAllowed)
	}
	if r.Header.Get("Content-Type") != "" {
		if err := respond.CheckContentType(r, mediaTypes); err != nil {
			return err
		}
	}
	return respond.CheckAccept(r, mediaTypes)
}
