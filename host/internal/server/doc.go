// Package server composes the host. It holds one ordered list of components, and `config check`, the
// start, a reload and the stop are loops over it. Its subpackages are the listeners and Bulkhead's own routes.
//
// The area may import every other but cli.
package server
