package delegated

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/aggregator"
	"k8s.io/kube-openapi/pkg/openapiconv"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

const maxDocumentBytes = 32 << 20

// documentReader is who kube-apiserver is when it reads an extension server's OpenAPI.
var documentReader = delegate.User{Name: "system:aggregator"}

// entryOf describes a route from what was pushed. Only its OpenAPI v3 document needs the plugin.
func (p *remote) entryOf(version schema.GroupVersion, route delegate.Route) *groupversions.Entry {
	entry := &groupversions.Entry{
		GroupVersion: version, GroupPriority: route.GroupPriority, VersionPriority: route.VersionPriority,
	}
	if route.Local {
		return entry
	}
	entry.Discovery = sync.OnceValue(func() apidiscoveryv2.APIVersionDiscovery { return p.discoveryOf(route) })

	root := "/apis/" + version.String()
	documents := &groupversions.OpenAPI{Hash: sync.OnceValue(func() string {
		return fmt.Sprintf("%X %s", sha256.Sum256(route.OpenAPIV2), route.OpenAPIV3Hash)
	})}
	if len(route.OpenAPIV2) > 0 {
		documents.V2 = func(context.Context) (*spec.Swagger, error) { return partOf(route.OpenAPIV2, root) }
		documents.V3 = func(context.Context) ([]byte, error) {
			part, err := partOf(route.OpenAPIV2, root)
			if err != nil {
				return nil, err
			}
			return json.Marshal(openapiconv.ConvertV2ToV3(part))
		}
	}
	if route.OpenAPIV3Hash != "" {
		documents.V3 = func(ctx context.Context) ([]byte, error) { return p.fetch(ctx, "/openapi/v3"+root) }
	}
	if documents.V3 != nil {
		entry.OpenAPI = documents
	}
	return entry
}

func (p *remote) discoveryOf(route delegate.Route) apidiscoveryv2.APIVersionDiscovery {
	described := apidiscoveryv2.APIVersionDiscovery{
		Version: route.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent,
	}
	if len(route.Resources) > 0 {
		if err := json.Unmarshal(route.Resources, &described.Resources); err != nil {
			p.logger.Warn("cannot read an API's resources",
				"group", route.Group, "version", route.Version, "error", err)
			described.Resources, route.Stale = nil, true
		}
	}
	if route.Stale {
		described.Freshness = apidiscoveryv2.DiscoveryFreshnessStale
	}
	// Older clients crash on an entry with no kind at all.
	fill := func(kind **metav1.GroupVersionKind) {
		if *kind == nil {
			*kind = &metav1.GroupVersionKind{}
		}
	}
	for i := range described.Resources {
		resource := &described.Resources[i]
		fill(&resource.ResponseKind)
		for j := range resource.Subresources {
			fill(&resource.Subresources[j].ResponseKind)
		}
	}
	return described
}

// partOf keeps the paths below root, and the definitions that they use. The document comes from
// outside, and the imported code that walks it trusts it.
func partOf(document []byte, root string) (part *spec.Swagger, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the OpenAPI v2 document is malformed: %v", cause)
		}
	}()
	whole := &spec.Swagger{}
	if err := whole.UnmarshalJSON(document); err != nil {
		return nil, err
	}
	return aggregator.FilterSpecByPathsWithoutSideEffects(whole, []string{root + "/"}), nil
}

func (p *remote) fetch(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(delegate.WithUser(ctx, documentReader), http.MethodGet,
		"http://localhost"+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := p.client.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }() // It was only read.
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the %s plugin answered %s for %s", p.name, response.Status, path)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
}
