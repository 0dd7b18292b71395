// Package pluginhost is the area of plugin processes, hooks and loops. It knows no Kubernetes rules.
//
// Its packages may import the area config.
package pluginhost
