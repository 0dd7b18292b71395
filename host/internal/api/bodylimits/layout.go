package bodylimits

import (
	"reflect"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
)

// layout is the fields of a message that hold more than a scalar, by number. Without it, a user's
// bytes that happen to look like a message would be measured as one.
type layout map[int32]field

type field struct {
	holds holding
	// message is the layout of the field's messages, or of a map's values if those are messages.
	message layout
	// valueKind is the wire type of a map's values.
	valueKind protowire.Type
}

type holding int

const (
	oneMessage holding = iota
	listOfMessages
	listOfTexts
	listOfNumbers
	mapEntries
	rawJSON
)

var layouts sync.Map // From a kind's reflect.Type to its layout.

func layoutOf(kind reflect.Type) layout {
	known, ok := layouts.Load(kind)
	if !ok {
		known, _ = layouts.LoadOrStore(kind, describe(kind, map[reflect.Type]layout{}))
	}
	return known.(layout)
}

// describe reads the struct tags from which the decoders were generated. It is nil for all but structs.
func describe(t reflect.Type, seen map[reflect.Type]layout) layout {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || seen[t] != nil {
		return seen[t]
	}
	fields := layout{}
	seen[t] = fields
	for i := range t.NumField() {
		member := t.Field(i)
		_, tag, _ := strings.Cut(member.Tag.Get("protobuf"), ",")
		tag, _, _ = strings.Cut(tag, ",")
		number, err := strconv.ParseInt(tag, 10, 32)
		if err != nil {
			continue
		}
		if described, nests := describeField(member, seen); nests {
			fields[int32(number)] = described
		}
	}
	return fields
}

func describeField(member reflect.StructField, seen map[reflect.Type]layout) (described field, nests bool) {
	switch t := member.Type; {
	case member.Name == "Raw":
		return field{holds: rawJSON}, true
	case t.Kind() == reflect.Map:
		described = field{holds: mapEntries, message: describe(t.Elem(), seen), valueKind: protowire.BytesType}
		if value := reflect.Zero(t.Elem()); value.CanInt() || value.CanUint() || value.Kind() == reflect.Bool {
			described.valueKind = protowire.VarintType
		} else if value.Kind() == reflect.Slice && t.Elem().Elem().Kind() == reflect.String {
			described.message = layout{1: {holds: listOfTexts}} // A list can be a map's value only inside a message.
		}
		return described, true
	case t.Kind() == reflect.Slice && (t.Elem().Kind() == reflect.String || t.Elem().Kind() == reflect.Slice):
		return field{holds: listOfTexts}, true
	case t.Kind() == reflect.Slice && reflect.Zero(t.Elem()).CanInt():
		return field{holds: listOfNumbers}, true
	case t.Kind() == reflect.Slice:
		described = field{holds: listOfMessages, message: describe(t.Elem(), seen)}
	default:
		described = field{holds: oneMessage, message: describe(t, seen)}
	}
	return described, described.message != nil
}
