// Package hostside holds the clients with which the host calls its plugins.
//
// It is not for plugins, and carries no promise: any release may change it. It is outside internal
// only because the host is another module. The client of storage, which plugins use too, is storage.Dial.
package hostside

import "github.com/bulkhead-project/bulkhead/sdk/internal/link"

type connection struct{ link *link.Link }

// Close ends all calls and watches, and fails later ones.
func (c connection) Close() error {
	c.link.Close()
	return nil
}
