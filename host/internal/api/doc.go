// Package api is the area of the HTTP machinery: the handler chain, the verbs, encoding, discovery
// and OpenAPI. It knows no kind. All that it learns of one comes from a row of the catalog.
//
// Its packages may import the areas access, objects, pluginhost and config.
package api
