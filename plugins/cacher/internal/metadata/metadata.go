// Package metadata reads labels and string fields from stored objects, with no scheme.
//
// It answers only where every decoder would agree. A value in another encoding, a damaged one, or
// one that repeats a field on the way is reported as unreadable, and left to the host.
package metadata

import (
	"bytes"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
)

// Label may share memory with the value that it was read from.
type Label struct{ Key, Value []byte }

// Labels are in stored order, and may repeat a key.
type Labels []Label

// Get returns a label's value. The last of its key counts, as in a decoder's map.
func (l Labels) Get(key string) (value []byte, found bool) {
	for i := len(l) - 1; i >= 0; i-- {
		if string(l[i].Key) == key {
			return l[i].Value, true
		}
	}
	return nil, false
}

var protobufMagic = []byte("k8s\x00")

// ReadLabels returns an object's labels, and whether it could.
func ReadLabels(value []byte) (Labels, bool) {
	if envelope, ok := bytes.CutPrefix(value, protobufMagic); ok {
		return protobufLabels(envelope)
	}
	return jsonLabels(value)
}

// ReadField returns the string at path, which is empty if absent, and whether it could.
func ReadField(value []byte, path cache.Path) ([]byte, bool) {
	if envelope, ok := bytes.CutPrefix(value, protobufMagic); ok {
		if len(path.Numbers) == 0 {
			return nil, false
		}
		return protobufAt(envelope, path.Numbers...)
	}
	text, ok := jsonAt(value, path.Names...)
	if !ok || text == nil {
		return nil, ok
	}
	return jsonString(text)
}
