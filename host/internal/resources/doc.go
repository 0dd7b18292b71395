// Package resources is the area that decides what is served: the built-in kinds, custom resources,
// the group versions of delegate plugins, and the objects that every cluster starts with.
//
// Its packages may import the areas api, access, objects, pluginhost and config.
package resources
