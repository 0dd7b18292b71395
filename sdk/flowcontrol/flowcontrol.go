// Package flowcontrol is the contract of plugins that decide which API requests run, wait or are
// refused. A plugin implements Controller and calls Serve. Package flowcontroltest checks it.
//
// The host keeps the list of running and waiting requests, and hands it to each new process. So a
// Controller needs to store nothing in order to be restarted or replaced under load.
package flowcontrol

import (
	"net/url"
	"time"
)

// Controller is a flow-control policy.
//
// Ask, Resume and the end functions that they return are called one at a time, in the order that
// things happened on the host. They must not block: if they do for 2 s, the host stops asking and
// admits every request. An end function is called exactly once, and may be nil.
type Controller interface {
	// Ask presents a request that waits for a decision. Call decide before returning, or later from
	// any goroutine to keep the request waiting. It never blocks or calls the Controller, so it may
	// be called under a lock. Only its first call counts, and none after the request's end.
	//
	// end is called when the request has finished, was refused, or has left while waiting. It must
	// give back whatever the request holds by then.
	Ask(request Request, decide func(Decision)) (end func())

	// Resume presents a request that is running already: an earlier process admitted it, or none
	// was answering. It counts against the limits even if it exceeds them. A new process gets every
	// such request before its first Ask.
	Resume(request Request) (end func())
}

// Dumper is a Controller that serves pages of text below /debug/api_priority_and_fairness/.
type Dumper interface {
	// Dump returns the named page, if there is one. The host has authorized the reader. It may be
	// called at any time, from any goroutine.
	Dump(name string, query url.Values) (text []byte, found bool)
}

// Request is an API request that is authenticated, and usually not yet authorized. Its text comes
// from clients, and is valid UTF-8.
type Request struct {
	User   string
	Groups []string

	// Verb is a Kubernetes verb such as "list", or the HTTP method in lower case if Resource is empty.
	Verb string
	Path string
	// These are empty for a path such as /version, which names no resource.
	APIGroup, APIVersion, Resource, Subresource, Namespace, Name string

	// LongRunning marks a watch, exec, attach, log, port-forward or proxy request. It ends, for the
	// Controller, once it has started: for a watch, when its initial events are sent.
	LongRunning bool
	// ExpectedBytes is what a list, or a watch's initial events, is likely to come to. It is 0 if
	// the host has no estimate.
	ExpectedBytes int64

	// Received is when the host got the request, which may be before this process began.
	Received time.Time
	// Timeout is how long after that the host gives up on it. It is 0 if the host never does.
	Timeout time.Duration
}

// Decision lets a request run, or refuses it with 429 Too Many Requests.
type Decision struct {
	Admit bool
	// RetryAfter is rounded up to whole seconds, at least one, for a refusal's Retry-After header.
	RetryAfter time.Duration
	// Message, if set, replaces the usual text of a refusal.
	Message string
	// Headers go on the response either way. The slice is not kept or modified.
	Headers []Header
}

// Header is a response header. The host sets only those whose names start with "X-".
type Header struct {
	Name, Value string
}
