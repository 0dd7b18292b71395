package stored

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

var errDamaged = errors.New("its protobuf is damaged")

// Fields maps field numbers to their readers. A reader gets a varint in its encoded form, and the
// Read of another Fields serves as the reader of a nested message.
type Fields map[protowire.Number]func([]byte) error

// Read hands each field of message to its reader, if it has one, and stops at the first error.
func (f Fields) Read(message []byte) error {
	for len(message) > 0 {
		number, _, content, size := nextField(message)
		if size < 0 {
			return errDamaged
		}
		if read := f[number]; read != nil {
			if err := read(content); err != nil {
				return err
			}
		}
		message = message[size:]
	}
	return nil
}

// Text reads a string field.
func Text(into *string) func([]byte) error {
	return func(content []byte) error { *into = string(content); return nil }
}

// Bytes reads a field with no copy.
func Bytes(into *[]byte) func([]byte) error {
	return func(content []byte) error { *into = content; return nil }
}

// Int32 reads a varint field.
func Int32(into *int32) func([]byte) error {
	return func(content []byte) error {
		number, size := protowire.ConsumeVarint(content)
		*into = int32(number)
		return protowire.ParseError(size)
	}
}

// Map reads the entries of a map of strings, such as annotations.
func Map(into map[string]string) func([]byte) error {
	return func(entry []byte) error {
		var key, value string
		err := Fields{keyField: Text(&key), valueField: Text(&value)}.Read(entry)
		into[key] = value
		return err
	}
}

// AppendField appends a string, bytes or a nested message.
func AppendField(message []byte, number protowire.Number, content []byte) []byte {
	return append(AppendFieldHead(message, number, len(content)), content...)
}

// AppendFieldHead appends what precedes such a field's content, given its size.
func AppendFieldHead(message []byte, number protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, number, protowire.BytesType), uint64(size))
}

// AppendEntry appends one entry of a map of strings.
func AppendEntry(message []byte, number protowire.Number, key, value string) []byte {
	entry := AppendField(nil, keyField, []byte(key))
	return AppendField(message, number, AppendField(entry, valueField, []byte(value)))
}

func protobufLabels(value []byte) (Labels, bool) {
	metadata, ok := protobufAt(value, MetadataField)
	var labels Labels
	ok = ok && eachField(metadata, LabelsField, func(entry []byte) bool {
		key, keyOK := onlyField(entry, keyField)
		value, valueOK := onlyField(entry, valueField)
		labels = append(labels, Label{key, value})
		return keyOK && valueOK
	})
	return labels, ok
}

// protobufAt descends from a value's message through length-delimited fields.
func protobufAt(value []byte, numbers ...int32) ([]byte, bool) {
	message, ok := onlyField(value[len(Magic):], MessageField)
	ok = ok && message != nil
	for i := 0; ok && i < len(numbers); i++ {
		message, ok = onlyField(message, protowire.Number(numbers[i]))
	}
	return message, ok
}

// onlyField returns nil for a field that is absent. It refuses one that is repeated, which a decoder may merge.
func onlyField(message []byte, number protowire.Number) (field []byte, ok bool) {
	ok = eachField(message, number, func(found []byte) bool {
		first := field == nil
		field = found
		return first
	})
	return field, ok
}

// eachField visits the fields of one number, and reports whether the message and all visits were good.
func eachField(message []byte, wanted protowire.Number, visit func([]byte) bool) bool {
	for len(message) > 0 {
		number, kind, content, size := nextField(message)
		if size < 0 || number == wanted && (kind != protowire.BytesType || !visit(content)) {
			return false
		}
		message = message[size:]
	}
	return true
}

// nextField returns a message's first field and its whole size, which is negative if it is damaged.
func nextField(message []byte) (number protowire.Number, kind protowire.Type, content []byte, size int) {
	number, kind, head := protowire.ConsumeTag(message)
	if head < 0 {
		return 0, 0, nil, head
	}
	if kind == protowire.BytesType {
		content, size = protowire.ConsumeBytes(message[head:])
	} else {
		size = protowire.ConsumeFieldValue(number, kind, message[head:])
		content = message[head : head+max(size, 0)]
	}
	if size < 0 {
		return 0, 0, nil, size
	}
	return number, kind, content, head + size
}
