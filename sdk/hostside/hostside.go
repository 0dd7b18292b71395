// Package hostside holds the clients with which the host calls its plugins.
//
// It is not for plugins, and carries no promise: any release may change it. It is outside internal
// only because the host is another module. The client of storage, which plugins use too, is storage.Dial.
package hostside
