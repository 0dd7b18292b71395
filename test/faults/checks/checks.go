// Package checks judges a history. Each checker holds one promise, and returns the first breach of it.
package checks

import (
	"fmt"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

// Checker is a promise and its name.
type Checker struct {
	Name  string
	Check func(history.History) error
}

// All is what every run must pass.
var All = []Checker{
	{"enough traffic", Enough},
	{"linearizable", Linearizable},
	{"revisions", Revisions},
	{"snapshots", Snapshots},
	{"applied once", AppliedOnce},
	{"watch order", eachWatch(order)},
	{"watch duplicates", eachWatch(duplicates)},
	{"watch gaps", eachWatch(gaps)},
	{"watch resumption", eachWatch(resumption)},
	{"watch bookmarks", eachWatch(bookmarks)},
	{"watch expiry", Expiry},
	{"unique addresses", UniqueAddresses},
	{"failed requests", FailedRequests},
	{"connections", Connections},
}

func describe(o history.Operation) string {
	text := fmt.Sprintf("client %d's %s of %s on host %d, from %s to %s (%s", o.Client, o.Kind, o.Key, o.Host, o.Call, o.Return, o.Outcome)
	if o.Retries > 0 {
		text += fmt.Sprintf(" after %d retries", o.Retries)
	}
	if o.Error != "" {
		text += fmt.Sprintf(", %d: %s", o.Code, o.Error)
	}
	return text + ")"
}

func describeWatch(w history.Watch) string {
	return fmt.Sprintf("client %d's watch of %s on host %d, opened at %s after revision %d,", w.Client, w.Scope, w.Host, w.Opened, w.After)
}
