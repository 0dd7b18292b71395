package routes

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubeversion "k8s.io/apimachinery/pkg/version"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
)

func writeJSON[Body any](w http.ResponseWriter, r *http.Request, body Body) {
	encoded, err := json.MarshalIndent(body, "", "  ")
	if err != nil {
		respond.Error(w, r, err)
		return
	}
	respond.Bytes(w, r, http.StatusOK, runtime.ContentTypeJSON, encoded)
}

// document lets a GET that accepts the content type through to serve.
func document(contentType string, serve http.HandlerFunc) http.Handler {
	family, subtype, _ := strings.Cut(contentType, "/")
	offered := []runtime.SerializerInfo{{MediaType: contentType, MediaTypeType: family, MediaTypeSubType: subtype}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			respond.Error(w, r, respond.NoRoute(http.StatusMethodNotAllowed))
			return
		}
		if _, err := respond.Negotiate(r, offered, nil); err != nil {
			respond.Error(w, r, respond.NoRepresentation(contentType))
			return
		}
		serve(w, r)
	})
}

// jsonDocument answers GET with what body returns.
func jsonDocument[Body any](body func(context.Context) Body) http.Handler {
	return document(runtime.ContentTypeJSON, func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, r, body(r.Context()))
	})
}

func versionHandler() http.Handler {
	info := sync.OnceValue(version.Info)
	return jsonDocument(func(context.Context) kubeversion.Info { return info() })
}

// indexHandler lists the paths that the server answers, given those outside the API groups.
func indexHandler(served *catalog.Catalog, others func() []string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		paths := append(others(), "/apis", "/apis/", "/openapi/v2", "/openapi/v3", "/openapi/v3/")
		for _, group := range served.Groups() {
			paths = append(paths, rootOf(group))
			for _, version := range group.Versions {
				paths = append(paths, rootOf(group)+"/"+version.Name)
			}
		}
		slices.Sort(paths)
		writeJSON(w, r, metav1.RootPaths{Paths: paths})
	})
}

func rootOf(group catalog.Group) string {
	if group.Name == "" {
		return "/api"
	}
	return "/apis/" + group.Name
}

// notFoundHandler follows the last delegate. As on kube-apiserver, a path below a built-in group
// gets a Status and any other gets plain text.
func notFoundHandler(served *catalog.Catalog) http.Handler {
	roots := []string{"/version/"}
	for _, group := range served.Groups() {
		roots = append(roots, rootOf(group)+"/")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(r.URL.Path, root) }) {
			respond.Error(w, r, respond.NoRoute(http.StatusNotFound))
			return
		}
		http.NotFound(w, r)
	})
}
