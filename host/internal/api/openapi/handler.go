// Package openapi serves the API's OpenAPI v2 and v3 documents.
//
// The imported definitions cover some 1,500 types and cost more than the rest of a start, so a
// document is built only when a client asks for its body, and only its compressed bytes are kept.
// Hashes therefore come from what a document is built from, and not from the document.
package openapi

import (
	"bytes"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/common"

	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

const (
	v2Path = "/openapi/v2"
	v3Path = "/openapi/v3"
)

// Options configures Handler.
type Options struct {
	// Definitions describes the built-in types, and Scheme says which kinds each stands for.
	Definitions common.GetOpenAPIDefinitions
	Scheme      *runtime.Scheme
	// Logger hears of documents that could not be built.
	Logger hclog.Logger
}

type handler struct {
	library func() *library
	logger  hclog.Logger
	next    http.Handler
}

// Handler serves /openapi/v2, /openapi/v3 and all below the latter, and passes other paths to next.
func Handler(served *groupversions.View, options Options, next http.Handler) http.Handler {
	builder := &builder{definitions: options.Definitions, scheme: options.Scheme}
	return &handler{
		library: groupversions.Derive(served, func(snapshot *groupversions.Snapshot, previous *library) *library {
			return newLibrary(snapshot, previous, builder, options.Logger)
		}),
		logger: options.Logger,
		next:   next,
	}
}

func hashedURL(path, hash string) string {
	return v3Path + "/" + path + "?hash=" + hash
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	switch path, belowV3 := strings.CutPrefix(r.URL.Path, v3Path+"/"); {
	case belowV3:
		err = h.library().serveV3(w, r, path)
	case path == v3Path:
		err = h.library().serveIndex(w, r)
	case path == v2Path:
		err = h.library().serveV2(w, r)
	default:
		h.next.ServeHTTP(w, r)
	}
	if err != nil {
		h.logger.Error("cannot build an OpenAPI document", "path", r.URL.Path, "error", err)
		// The failure must not be cached under the document's hash.
		w.Header().Del("Etag")
		w.Header().Del("Expires")
		w.Header().Set("Cache-Control", "no-cache, private")
		http.Error(w, "cannot build the OpenAPI document: "+err.Error(), http.StatusInternalServerError)
	}
}

func (l *library) serveIndex(w http.ResponseWriter, r *http.Request) error {
	body, err := l.index()
	if err != nil {
		return err
	}
	// kube-apiserver labels this JSON as text.
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	// The date must not decide a 304: it counts whole seconds, and the index can change twice in one.
	w.Header().Set("Last-Modified", l.modified.UTC().Format(http.TimeFormat))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	return nil
}

func (l *library) serveV2(w http.ResponseWriter, r *http.Request) error {
	w.Header().Add("Vary", "Accept-Encoding")
	w.Header().Add("Vary", "Accept")
	mediaType, ok := negotiate(r, "v2")
	if !ok {
		w.WriteHeader(http.StatusNotAcceptable)
		return nil
	}
	l.v2.describe(w.Header(), mediaType)
	return l.v2.write(w, r, mediaType, respond.AcceptsGzip(r), l.modified)
}

func (l *library) serveV3(w http.ResponseWriter, r *http.Request, path string) error {
	doc := l.v3[path]
	if doc == nil {
		w.WriteHeader(http.StatusNotFound)
		return nil
	}
	w.Header().Add("Vary", "Accept")
	mediaType, ok := negotiate(r, "v3")
	if !ok {
		w.WriteHeader(http.StatusNotAcceptable)
		return nil
	}
	doc.describe(w.Header(), mediaType)
	switch r.URL.Query().Get("hash") {
	case "":
	case doc.hash:
		w.Header().Set("Cache-Control", "public, immutable")
		w.Header().Set("Expires", time.Now().UTC().AddDate(1, 0, 0).Format(time.RFC1123))
	default:
		http.Redirect(w, r, hashedURL(path, doc.hash), http.StatusMovedPermanently)
		return nil
	}
	return doc.write(w, r, mediaType, false, l.modified)
}
