// Package discovery tells clients which groups, versions and resources are served, in the
// plain form (one document for each) and the aggregated form (all in one).
package discovery

import (
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// Options configures Handler.
type Options struct {
	// ServerAddress is the HOST:PORT at which /api tells clients to reach the server.
	ServerAddress string
}

// endpoint is one discovery path.
type endpoint struct {
	plain *document
	// aggregated is set on /api and /apis.
	aggregated *document
	// strict paths check the method and the media types first. The others answer any method, as
	// kube-apiserver's do.
	strict bool
	// version is what a resource list was made from.
	version *groupversions.Entry
}

// Handler serves /api, /api/V, /apis, /apis/G and /apis/G/V for what the view holds, and passes
// all other paths to next.
func Handler(served *groupversions.View, options Options, next http.Handler) http.Handler {
	update := func(snapshot *groupversions.Snapshot, previous map[string]endpoint) map[string]endpoint {
		return endpointsOf(snapshot.Groups, previous, options)
	}
	endpoints := groupversions.Derive(served, update)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := strings.TrimRight(r.URL.Path, "/")
		if !strings.HasPrefix(path, "/api") || strings.Count(path, "/") > 3 {
			// Requests for custom resources pass through here, and must not pay for a merge.
			next.ServeHTTP(w, r)
			return
		}
		found, ok := endpoints()[path]
		if !ok {
			next.ServeHTTP(w, r)
			return
		}
		if err := found.serve(w, r); err != nil {
			respond.Error(w, r, err)
		}
	})
}

func endpointsOf(groups []groupversions.Group, previous map[string]endpoint, options Options) map[string]endpoint {
	endpoints := map[string]endpoint{}
	var core, named []groupversions.Group
	for _, group := range groups {
		root := "/apis/" + group.Name
		if group.Name == "" {
			root = "/api"
			core = append(core, group)
		} else {
			named = append(named, group)
			endpoints[root] = endpoint{plain: newDocument(func() runtime.Object { return groupDocument(group) })}
		}
		for _, version := range group.Versions {
			switch path := root + "/" + version.Version; {
			case previous[path].version == version:
				endpoints[path] = previous[path]
			case version.Builtin != nil || version.Resources != nil:
				endpoints[path] = endpoint{
					plain:   newDocument(func() runtime.Object { return resourceList(version) }),
					strict:  version.Builtin != nil,
					version: version,
				}
			}
		}
	}
	endpoints["/api"] = endpoint{
		plain:      newDocument(func() runtime.Object { return coreVersions(core, options.ServerAddress) }),
		aggregated: newDocument(func() runtime.Object { return aggregatedList(core) }),
		strict:     true,
	}
	endpoints["/apis"] = endpoint{
		plain:      newDocument(func() runtime.Object { return groupList(named) }),
		aggregated: newDocument(func() runtime.Object { return aggregatedList(named) }),
	}
	return endpoints
}

func (e endpoint) serve(w http.ResponseWriter, r *http.Request) error {
	if e.strict {
		if err := checkRequest(r); err != nil {
			return err
		}
	}
	// kube-apiserver offers the aggregated form at "/api/" but not at "/apis/".
	if e.aggregated != nil && r.URL.Path != "/apis/" {
		if media, ok := negotiateAggregated(r); ok {
			return e.serveAggregated(w, r, media)
		}
	}
	media, err := respond.Negotiate(r, offers, nil)
	if err != nil {
		return err
	}
	body, err := e.plain.encode(media)
	if err != nil {
		return err
	}
	respond.Bytes(w, r, http.StatusOK, media.MediaType, body)
	return nil
}

func (e endpoint) serveAggregated(w http.ResponseWriter, r *http.Request, media respond.Media) error {
	etag, err := e.aggregated.etag()
	if err != nil {
		return err
	}
	body, err := e.aggregated.encode(media)
	if err != nil {
		return err
	}
	w.Header().Set("Etag", etag)
	w.Header().Set("Vary", "Accept")
	w.Header().Set("Cache-Control", "public")
	if r.Header.Get("If-None-Match") == etag {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	respond.Bytes(w, r, http.StatusOK, media.MediaType+aggregatedParameters, body)
	return nil
}
