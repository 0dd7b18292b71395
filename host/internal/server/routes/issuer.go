package routes

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/gorilla/mux"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// routeIssuer serves the documents by which others verify ServiceAccount tokens, and returns their paths.
func (rt router) routeIssuer(router *mux.Router, issuer *accounts.Issuer) []string {
	documents, err := issuer.Documents(rt.Port.External(rt.settings))
	if err != nil {
		rt.Logger.Warn("not publishing the keys of ServiceAccount tokens", "error", err)
	}
	var paths []string
	for _, document := range documents {
		paths = append(paths, document.Path)
		router.Path(document.Path + "{slash:/?}").Handler(issuerDocument(document))
		router.PathPrefix(document.Path + "/").HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			respond.Error(w, r, routingError(http.StatusNotFound, ""))
		})
	}
	return paths
}

func issuerDocument(document accounts.Document) http.Handler {
	family, subtype, _ := strings.Cut(document.ContentType, "/")
	offered := []runtime.SerializerInfo{{MediaType: document.ContentType, MediaTypeType: family, MediaTypeSubType: subtype}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			respond.Error(w, r, routingError(http.StatusMethodNotAllowed, ""))
			return
		}
		if _, err := respond.Negotiate(r, offered, nil); err != nil {
			respond.Error(w, r, routingError(http.StatusNotAcceptable, "406: Not Acceptable\n\nAvailable representations: "+document.ContentType))
			return
		}
		w.Header().Set("Cache-Control", fmt.Sprintf("public, max-age=%d", document.MaxAge))
		respond.Bytes(w, r, http.StatusOK, document.ContentType, document.Body)
	})
}
