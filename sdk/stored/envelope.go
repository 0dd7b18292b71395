package stored

import (
	"bytes"
	"errors"
)

const (
	// Magic begins every protobuf value, and every protobuf body of the API.
	Magic = "k8s\x00"
	// SealedMark begins every value that is encrypted at rest.
	SealedMark = "k8s:enc:"
	// EnvelopeTail follows the message: an empty contentEncoding and contentType.
	EnvelopeTail = "\x1a\x00\x22\x00"
)

// Field numbers.
const (
	// MessageField is the envelope's field for the object.
	MessageField = 2
	// MetadataField is every object's and every list's field for its metadata.
	MetadataField = 1
	// LabelsField and AnnotationsField are the maps in an object's metadata.
	LabelsField      = 11
	AnnotationsField = 12

	typeField                  = 1
	apiVersionField, kindField = 1, 2
	keyField, valueField       = 1, 2
)

// IsProtobuf reports whether a value claims to be protobuf.
func IsProtobuf(value []byte) bool { return bytes.HasPrefix(value, []byte(Magic)) }

// IsSealed reports whether a value claims to be encrypted.
func IsSealed(value []byte) bool { return bytes.HasPrefix(value, []byte(SealedMark)) }

// Unwrap returns the type and the message in a protobuf value.
func Unwrap(value []byte) (Type, []byte, error) {
	if !IsProtobuf(value) {
		return Type{}, nil, errors.New("it is not a Kubernetes object in protobuf")
	}
	var kind Type
	message, hasMessage := protobufAt(value)
	names, hasType := onlyField(value[len(Magic):], typeField)
	if !hasMessage || !hasType {
		return kind, nil, errDamaged
	}
	err := Fields{apiVersionField: Text(&kind.APIVersion), kindField: Text(&kind.Kind)}.Read(names)
	return kind, message, err
}

// Wrap returns a message as a protobuf value, byte for byte as Kubernetes writes it.
func Wrap(kind Type, message []byte) []byte {
	return append(AppendField(EnvelopeHead(kind), MessageField, message), EnvelopeTail...)
}

// EnvelopeHead is all that precedes MessageField, for a writer that must not copy the message.
func EnvelopeHead(kind Type) []byte {
	names := AppendField(nil, apiVersionField, []byte(kind.APIVersion))
	names = AppendField(names, kindField, []byte(kind.Kind))
	return AppendField([]byte(Magic), typeField, names)
}
