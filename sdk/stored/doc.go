// Package stored reads what Bulkhead keeps in storage, for a plugin that goes there and not through
// the API. The layout is kube-apiserver's, and this comment is its contract.
//
// # Keys
//
// An object's key is the storage prefix and a slash, its resource's key prefix, and then NAMESPACE/NAME,
// or NAME alone. A custom resource's key prefix is GROUP/PLURAL/. A built-in one's follows no rule
// (Nodes lie below minions/), so the host sends a table, which a [Layout] looks up. All versions of a
// resource share its keys. Some keys, such as those below ranges/, belong to no resource.
//
// # Values
//
// A value is one object at its resource's storage version. It has no resourceVersion, which is the
// key's revision. Built-in kinds are written as protobuf, and custom resources, their definitions and
// APIServices as JSON, but a reader must take either.
//
// A protobuf value is [Magic] and an envelope, whose field 1 is the object's [Type] and whose field 2 is
// its message. Field 1 of every such message is its metadata.
//
// A value may also be damaged or sealed. The readers here report it as unreadable, and a plugin must
// not take that to mean that the object is absent. Only the storage and cache plugins are given sealed
// values. For any other, the host opens them, and fails the call with storage.ErrUnavailable while it can't.
//
// Fields are known by number and not through Kubernetes' types. That spares a plugin linking them, and
// decoding a whole object to learn one label.
package stored
