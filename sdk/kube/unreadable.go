package kube

import "net/url"

// UnreadablePolicy is what a watcher wants for a stored value that can't be decoded. A watch states it by
// setting the query parameter of that name to true. The host heeds it on the internal socket only: an outside
// client's watch always fails, and so does every list.
type UnreadablePolicy string

const (
	// FailOnUnreadable ends the watch with an error that names the value's key. It is the default, because a
	// watcher that took such a value for an object, or for its end, could delete too much.
	FailOnUnreadable UnreadablePolicy = ""
	// OmitUnreadable treats the object as absent: one that turns unreadable is reported as deleted.
	// It suits objects that only grant.
	OmitUnreadable UnreadablePolicy = "omitUnreadable"
	// StandInForUnreadable sends an object that is empty but for its name, namespace, resource version and
	// UnreadableAnnotation. It suits objects whose absence would let through what they forbid.
	StandInForUnreadable UnreadablePolicy = "standInForUnreadable"
)

// UnreadableAnnotation holds a stand-in's cause. Read it with UnreadableCause.
const UnreadableAnnotation = "bulkhead.internal/unreadable"

// AddTo states the policy in the query of a watch.
func (p UnreadablePolicy) AddTo(query url.Values) {
	if p != FailOnUnreadable {
		query.Set(string(p), "true")
	}
}

// UnreadablePolicyOf returns the policy that the query of a watch states.
func UnreadablePolicyOf(query url.Values) UnreadablePolicy {
	for _, policy := range []UnreadablePolicy{StandInForUnreadable, OmitUnreadable} {
		if query.Get(string(policy)) == "true" {
			return policy
		}
	}
	return FailOnUnreadable
}

// UnreadableCause returns why a stand-in's value can't be decoded, or "" for a real object.
// No client can forge a stand-in, as every real object has a UID.
func UnreadableCause[UID ~string](uid UID, annotations map[string]string) string {
	if uid != "" {
		return ""
	}
	return annotations[UnreadableAnnotation]
}
