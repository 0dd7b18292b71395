// Package groupversions is the changing set of API group versions that discovery and OpenAPI describe.
// Each delegate publishes its own. A change costs one map write; all merging waits for a reader.
package groupversions

import (
	"context"
	"sync"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
)

// Entry is one group version. It must not be modified once published: readers keep what they make
// of it for as long as the pointer stays. Its functions are called only when a client asks.
type Entry struct {
	schema.GroupVersion
	// The priorities are an APIService's groupPriorityMinimum and versionPriority.
	GroupPriority, VersionPriority int32

	// Discovery returns the aggregated form, with its freshness, and must not block. An entry without
	// it only lends its priorities to the entry of a later source.
	Discovery func() apidiscoveryv2.APIVersionDiscovery
	// Resources is the list at /apis/GROUP/VERSION. If nil, that path is left to the delegates.
	Resources func() []metav1.APIResource
	// OpenAPI is nil where there are no documents.
	OpenAPI *OpenAPI

	// Builtin is set instead of the three above on the catalog's own versions.
	Builtin *catalog.Version
}

// OpenAPI is a group version's documents. Either builder may be nil.
type OpenAPI struct {
	// Hash must not block, and changes whenever a document would.
	Hash func() string
	// V3 returns JSON. A failure is answered to the client, and the next request tries again.
	V3 func(ctx context.Context) ([]byte, error)
	// V2 returns this version's part of the one v2 document, for the caller to keep. A part that
	// fails is left out until some hash changes.
	V2 func(ctx context.Context) (*spec.Swagger, error)
}

// Directory holds the entries of every source. The zero value is empty and ready for use.
type Directory struct {
	mu      sync.Mutex
	sources map[string]map[schema.GroupVersion]*Entry
	changes uint64
}

// Publish adds or replaces an entry of source, which is a delegate's name.
func (d *Directory) Publish(source string, entry *Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sources == nil {
		d.sources = map[string]map[schema.GroupVersion]*Entry{}
	}
	if d.sources[source] == nil {
		d.sources[source] = map[schema.GroupVersion]*Entry{}
	}
	d.sources[source][entry.GroupVersion] = entry
	d.changes++
}

// Withdraw removes an entry of source, if it is there.
func (d *Directory) Withdraw(source string, version schema.GroupVersion) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.sources[source], version)
	d.changes++
}

// PublishCatalog publishes every version of served.
func (d *Directory) PublishCatalog(source string, served *catalog.Catalog) {
	for _, group := range served.Groups() {
		for _, version := range group.Versions {
			d.Publish(source, &Entry{
				GroupVersion:  schema.GroupVersion{Group: group.Name, Version: version.Name},
				GroupPriority: group.Priority, VersionPriority: version.Priority, Builtin: &version,
			})
		}
	}
}

// Of returns a view of served alone.
func Of(served *catalog.Catalog) *View {
	d := &Directory{}
	d.PublishCatalog("", served)
	return d.View([]string{""})
}
