package stored

// Type is an object's apiVersion and kind.
type Type struct{ APIVersion, Kind string }

// Message can decode itself from protobuf, as all of Kubernetes' types can.
type Message interface{ Unmarshal([]byte) error }

// ReadMetadata returns an object's type, and decodes its metadata into a *metav1.ObjectMeta or the like.
// It does not decode the remainder, and so may miss damage there.
func ReadMetadata(value []byte, metadata Message) (Type, error) {
	if !IsProtobuf(value) {
		return jsonMetadata(value, metadata)
	}
	kind, message, err := Unwrap(value)
	if err != nil {
		return kind, err
	}
	field, ok := onlyField(message, MetadataField)
	if !ok {
		return kind, errDamaged
	}
	return kind, metadata.Unmarshal(field)
}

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

// ReadLabels returns an object's labels, and whether it could. It answers only where every decoder
// would agree, so not for a value that repeats a field on the way.
func ReadLabels(value []byte) (Labels, bool) {
	if IsProtobuf(value) {
		return protobufLabels(value)
	}
	return jsonLabels(value)
}

// Path leads to a field of an object.
type Path struct {
	// Names are the members of JSON objects, as in {"spec", "nodeName"}.
	Names []string
	// Numbers are the fields of protobuf messages, as in {2, 10}, or none for a kind without any.
	Numbers []int32
}

// ReadField returns the string at path, which is empty if absent, and whether it could, as ReadLabels
// does. It allocates nothing, except to unescape JSON.
func ReadField(value []byte, path Path) ([]byte, bool) {
	if IsProtobuf(value) {
		if len(path.Numbers) == 0 {
			return nil, false
		}
		return protobufAt(value, path.Numbers...)
	}
	text, ok := jsonAt(value, path.Names...)
	if !ok || text == nil {
		return nil, ok
	}
	return jsonString(text)
}
