package routes

import (
	"fmt"
	"net/http"

	"github.com/gorilla/mux"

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
			respond.Error(w, r, respond.NoRoute(http.StatusNotFound))
		})
	}
	return paths
}

func issuerDocument(served accounts.Document) http.Handler {
	return document(served.ContentType, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", fmt.Sprintf("public, max-age=%d", served.MaxAge))
		respond.Bytes(w, r, http.StatusOK, served.ContentType, served.Body)
	})
}
