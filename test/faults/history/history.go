// Package history is the record of one run: what clients asked and were told, and which faults struck.
// Every time is measured from the start of the run, on one monotonic clock.
package history

import (
	"slices"
	"strings"
	"time"
)

// The resources that clients use. An object's key is RESOURCE/NAME.
const (
	// Accounts stand for any object. They are small, and have a list that a JSON patch can append to.
	Accounts = "serviceaccounts"
	Services = "services"
)

// History is all that the checkers know.
type History struct {
	Hosts int
	// Retention is the least time for which storage is set to keep a revision.
	Retention  time.Duration
	Operations []Operation
	Watches    []Watch
	Dials      []Dial
	Outages    []Outage
}

// Object is one version of an object, or its removal.
type Object struct {
	Key      string
	Revision int64
	// Value is the tokens of the writes that made it, oldest first, joined by spaces.
	Value     string   `json:",omitempty"`
	Addresses []string `json:",omitempty"`
	Deleted   bool     `json:",omitempty"`
}

// Tokens splits the Value.
func (o Object) Tokens() []string { return strings.Fields(o.Value) }

// Equal reports whether both say the same.
func (o Object) Equal(other Object) bool {
	return o.Key == other.Key && o.Revision == other.Revision && o.Value == other.Value &&
		o.Deleted == other.Deleted && slices.Equal(o.Addresses, other.Addresses)
}

// ResourceOf returns the first part of a key.
func ResourceOf(key string) string {
	resource, _, _ := strings.Cut(key, "/")
	return resource
}

// Kind is what an operation asks for.
type Kind string

// Get and List name no resourceVersion, and so are current. StaleList names "0".
const (
	Create    Kind = "create"
	Replace   Kind = "replace"
	Append    Kind = "append"
	Delete    Kind = "delete"
	Get       Kind = "get"
	List      Kind = "list"
	StaleList Kind = "stale list"
	Discover  Kind = "discover"
)

// Writes reports whether the kind changes an object.
func (k Kind) Writes() bool { return k == Create || k == Replace || k == Append || k == Delete }

// Outcome is what an answer lets a client conclude.
type Outcome string

const (
	// Done is a success.
	Done Outcome = "done"
	// Missed says that the object was not as the operation needs it: 404 or 409.
	Missed Outcome = "missed"
	// Declined says that a Service's address is taken, or that none is left.
	Declined Outcome = "declined"
	// Refused is a failure that promises to have had no effect.
	Refused Outcome = "refused"
	// Unknown is a failure of a write that may have been applied, or may be later.
	Unknown Outcome = "unknown"
)

// Operation is one call of client-go.
type Operation struct {
	Client, Host int
	Kind         Kind
	// Key is only the resource for a list.
	Key string
	// Token is what a write stores, and no other write has the same. A delete has none.
	Token string `json:",omitempty"`
	// IfRevision is the precondition of a Replace.
	IfRevision   int64 `json:",omitempty"`
	Call, Return time.Duration

	Outcome Outcome
	// Code is the HTTP status of a failure, if it had one.
	Code  int    `json:",omitempty"`
	Error string `json:",omitempty"`
	// Retries counts the failures that client-go hid by sending the request again.
	Retries int `json:",omitempty"`
	// Objects is what came back, and Revision a list's or the one object's.
	Objects  []Object `json:",omitempty"`
	Revision int64    `json:",omitempty"`
}

// Failed reports whether the server, at any try, gave no proper answer.
func (o Operation) Failed() bool {
	return o.Outcome == Refused || o.Outcome == Unknown || o.Retries > 0
}

// Acknowledged reports a write that succeeded.
func (o Operation) Acknowledged() bool { return o.Kind.Writes() && o.Outcome == Done }

// Ending is how a watch ended.
type Ending string

// Left is the client's own choice. Expired is a 410, Unopened a failed request, and Broken any other end.
const (
	Open     Ending = ""
	Left     Ending = "left"
	Expired  Ending = "expired"
	Unopened Ending = "unopened"
	Broken   Ending = "broken"
)

// Watch is one watch request.
type Watch struct {
	Client, Host int
	// Scope is a resource, or the key of the one object that is selected.
	Scope string
	// After is the revision that it starts after.
	After int64
	// Resumed says that After came from an earlier watch.
	Resumed        bool
	Opened, Closed time.Duration
	Events         []Event
	Ending         Ending
	Error          string `json:",omitempty"`
}

// Covers reports whether the watch is to be told of the key's changes.
func (w Watch) Covers(key string) bool { return w.Scope == key || w.Scope == ResourceOf(key) }

// Position is the revision from which a client would resume.
func (w Watch) Position() int64 {
	if len(w.Events) == 0 {
		return w.After
	}
	return w.Events[len(w.Events)-1].Revision
}

// Event is a change, or a bookmark, which has only a revision.
type Event struct {
	Object
	Bookmark bool `json:",omitempty"`
	At       time.Duration
}

// Dial is the first use of a connection. A client needs one to each host.
type Dial struct {
	Client, Host int
	At           time.Duration
}

// Harm is the most that a fault may do to the clients of a host. Each includes those before it.
type Harm int

// Only the last closes connections and watches.
const (
	Harmless Harm = iota
	FailsServiceWrites
	FailsWrites
	FailsRequests
	ClosesConnections
)

// Outage is a span of time in which a fault held on one host.
type Outage struct {
	Host       int
	Harm       Harm
	Begin, End time.Duration
}
