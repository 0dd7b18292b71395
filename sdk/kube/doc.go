// Package kube is how a plugin works with the Kubernetes API: a [Client] for requests, a [Mirror] that
// keeps a collection in memory, and a [Queue] that repeats work until it succeeds. Together they make
// a controller, as the example shows.
//
// It speaks JSON over the host's internal socket and links none of Kubernetes' types. An object is any
// struct whose `json` tags match the API's names, case included: one of k8s.io/api, or one of your own
// that embeds [Metadata] and has only the fields that you read.
package kube
