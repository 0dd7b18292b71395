package openapi

import (
	"cmp"
	"net/http"

	"github.com/munnerz/goautoneg"
)

const jsonType = "application/json"

// negotiate picks JSON or the protobuf media type of an OpenAPI version, "v2" or "v3".
func negotiate(r *http.Request, version string) (mediaType string, ok bool) {
	stem := "com.github.proto-openapi.spec." + version
	for _, clause := range goautoneg.ParseAccept(cmp.Or(r.Header.Get("Accept"), "*/*")) {
		if clause.Type != "application" && clause.Type != "*" {
			continue
		}
		switch clause.SubType {
		case "json", "*":
			return jsonType, true
		// Clients still ask with "@", which is not legal in a Content-Type.
		case stem + ".v1.0+protobuf", stem + "@v1.0+protobuf":
			return "application/" + stem + ".v1.0+protobuf", true
		}
	}
	return "", false
}
