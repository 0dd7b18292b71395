// Package stored reads and writes objects as kube-apiserver stores them. It knows the few protobuf
// fields that it needs by number, which spares each start the cost of linking the API's types.
package stored

import (
	"bytes"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// magic begins every value that is stored as protobuf.
const magic = "k8s\x00"

// fields maps field numbers to their readers. A reader gets a varint field in its encoded form.
type fields map[protowire.Number]func([]byte) error

func (f fields) read(message []byte) error {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if read := f[number]; read != nil {
			_, _, tag := protowire.ConsumeTag(message)
			value := message[tag:length]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			if err := read(value); err != nil {
				return err
			}
		}
		message = message[length:]
	}
	return nil
}

func text(into *string) func([]byte) error {
	return func(value []byte) error { *into = string(value); return nil }
}

func raw(into *[]byte) func([]byte) error {
	return func(value []byte) error { *into = value; return nil }
}

func integer(into *int32) func([]byte) error {
	return func(value []byte) error {
		number, length := protowire.ConsumeVarint(value)
		*into = int32(number)
		return protowire.ParseError(length)
	}
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

// unwrap reads the object inside a value's envelope.
func unwrap(value []byte, wantKind string, object fields) error {
	envelope, ok := bytes.CutPrefix(value, []byte(magic))
	if !ok {
		return errors.New("it is not a Kubernetes object in protobuf")
	}
	var kind string
	var body []byte
	if err := (fields{1: fields{2: text(&kind)}.read, 2: raw(&body)}).read(envelope); err != nil {
		return err
	}
	if kind != wantKind || body == nil {
		return fmt.Errorf("it holds no %s", wantKind)
	}
	return object.read(body)
}

func wrap(kind string, body []byte) []byte {
	typeMeta := appendField(appendField(nil, 1, []byte("v1")), 2, []byte(kind))
	value := append(make([]byte, 0, len(body)+64), magic...)
	return appendField(appendField(value, 1, typeMeta), 2, body)
}
