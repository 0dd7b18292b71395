package bodylimits

import (
	"cmp"
	"errors"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// errEntry is for what the generated decoders let through: a key or a value that reaches beyond its
// entry. They read those bytes again afterwards, so nested entries double the work at each level.
var errEntry = errors.New("proto: a map's entry is malformed")

// Protobuf returns an Excess, an error that stands for the decoder's, or nil. The generated
// decoders have no limit on depth, and a stack that overflows ends the process.
//
// Like them, it goes by the kind that the body names, whatever kind was expected.
func Protobuf(body []byte, assumed schema.GroupVersionKind, creater runtime.ObjectCreater) error {
	// stored.Unwrap refuses odd envelopes that the decoder takes, and those would go unmeasured.
	var envelope runtime.Unknown
	if !stored.IsProtobuf(body) || envelope.Unmarshal(body[len(stored.Magic):]) != nil {
		return nil
	}
	kind := envelope.GroupVersionKind()
	kind.Kind = cmp.Or(kind.Kind, assumed.Kind)
	if kind.Version == "" {
		kind.Group, kind.Version = assumed.Group, assumed.Version
	}
	if object, err := creater.New(kind); err == nil {
		return new(size).addMessage(envelope.Raw, layoutOf(reflect.TypeOf(object).Elem()), 1)
	}
	return nil
}

// addMessage counts levels as the same object has them in JSON, where a list or a map is one too.
func (s *size) addMessage(message []byte, fields layout, depth int) error {
	s.objects++
	s.enter(depth)
	err := s.check(size{})
	for err == nil && len(message) > 0 {
		next, unread, ok := cutField(message)
		if !ok {
			break // The decoder gets no further either.
		}
		known, nests := fields[next.number]
		if known.holds != oneMessage && known.holds != rawJSON {
			s.entries++
		}
		switch {
		case known.holds == listOfNumbers:
			s.entries += len(next.content) // Packed ones take a byte each, at least.
		case !nests || known.holds == listOfTexts || next.kind != protowire.BytesType:
			s.add(len(message)-len(unread), depth)
		case known.holds == rawJSON:
			s.addJSON(next.content, depth-1)
		case known.holds == oneMessage:
			err = s.addMessage(next.content, known.message, depth+1)
		case known.holds == listOfMessages:
			err = s.addMessage(next.content, known.message, depth+2)
		default:
			err = s.addEntry(next.content, known, depth+1)
		}
		message = unread
	}
	return cmp.Or(err, s.check(size{}))
}

func (s *size) addEntry(entry []byte, of field, depth int) error {
	const key, value = 1, 2
	before := s.objects
	for len(entry) > 0 {
		next, unread, ok := cutField(entry)
		// The decoders take a key and a value by their numbers alone, whatever their wire types.
		mistyped := next.number == key && next.kind != protowire.BytesType ||
			next.number == value && next.kind != of.valueKind
		if !ok || mistyped || next.kind == protowire.StartGroupType {
			return errEntry
		}
		if next.number == value && of.message != nil {
			if err := s.addMessage(next.content, of.message, depth+1); err != nil {
				return err
			}
		} else {
			s.add(len(entry)-len(unread), depth)
		}
		entry = unread
	}
	if of.message != nil && s.objects == before {
		return s.addMessage(nil, of.message, depth+1) // An entry with no value is given an empty one.
	}
	return nil
}

type wireField struct {
	number  int32
	kind    protowire.Type
	content []byte
}

// cutField must take all that the generated decoders take, or they would decode what was never
// measured. protowire is stricter. A group's fields count as the message's own.
func cutField(message []byte) (field wireField, unread []byte, ok bool) {
	tag, unread, ok := cutVarint(message)
	field = wireField{number: int32(tag >> 3), kind: protowire.Type(tag & 7)}
	var length uint64
	switch field.kind {
	case protowire.VarintType:
		_, unread, ok = cutVarint(unread)
	case protowire.BytesType:
		length, unread, ok = cutVarint(unread)
	case protowire.Fixed32Type:
		length = 4
	case protowire.Fixed64Type:
		length = 8
	}
	if !ok || length > uint64(len(unread)) {
		return field, nil, false
	}
	field.content = unread[:length]
	return field, unread[length:], true
}

func cutVarint(data []byte) (value uint64, unread []byte, ok bool) {
	const longest = 10
	for i, b := range data[:min(len(data), longest)] {
		value |= uint64(b&0x7f) << (7 * i)
		if b < 0x80 {
			return value, data[i+1:], true
		}
	}
	return 0, nil, false
}
