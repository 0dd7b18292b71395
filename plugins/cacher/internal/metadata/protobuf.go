package metadata

import "google.golang.org/protobuf/encoding/protowire"

// Field numbers of runtime.Unknown, of every kind, of ObjectMeta and of a map's entry.
const (
	envelopePayload      = 2
	objectMetadata       = 1
	metadataLabels       = 11
	entryKey, entryValue = 1, 2
)

func protobufLabels(envelope []byte) (Labels, bool) {
	metadata, ok := protobufAt(envelope, objectMetadata)
	var labels Labels
	ok = ok && eachField(metadata, metadataLabels, func(entry []byte) bool {
		key, keyOK := onlyField(entry, entryKey)
		value, valueOK := onlyField(entry, entryValue)
		labels = append(labels, Label{key, value})
		return keyOK && valueOK
	})
	return labels, ok
}

// protobufAt descends from the envelope's payload through length-delimited fields.
func protobufAt(envelope []byte, numbers ...int32) ([]byte, bool) {
	message, ok := onlyField(envelope, envelopePayload)
	ok = ok && message != nil
	for i := 0; ok && i < len(numbers); i++ {
		message, ok = onlyField(message, numbers[i])
	}
	return message, ok
}

// onlyField returns nil for a field that is absent.
func onlyField(message []byte, number int32) (field []byte, ok bool) {
	ok = eachField(message, number, func(found []byte) bool {
		first := field == nil
		field = found
		return first
	})
	return field, ok
}

// eachField visits the fields of one number, and reports whether the message and all visits were good.
func eachField(message []byte, wanted int32, visit func([]byte) bool) bool {
	for len(message) > 0 {
		number, kind, head := protowire.ConsumeTag(message)
		if head < 0 {
			return false
		}
		size := protowire.ConsumeFieldValue(number, kind, message[head:])
		if size < 0 {
			return false
		}
		if int32(number) == wanted {
			if kind != protowire.BytesType {
				return false
			}
			if field, _ := protowire.ConsumeBytes(message[head:]); !visit(field) {
				return false
			}
		}
		message = message[head+size:]
	}
	return true
}
