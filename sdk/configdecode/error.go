package configdecode

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Error is a mistake in a config. Its text quotes no value, which may be a secret, unless Err does.
type Error struct {
	// Key names the value that is wrong. It is empty for the whole config.
	Key string
	// Err, if set, is all that is known of the mistake, as when a type's own UnmarshalText has failed.
	Err error
	// Type is what the value must be.
	Type reflect.Type
	// Unknown, if set, is a key in the value that Type does not have.
	Unknown *string
	// Value is the value of Unknown, or else the one that does not fit Type.
	Value any
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Error() string {
	if e.Unknown != nil && !e.Stray() {
		return fmt.Sprintf("unknown key %q: %s", Join(ShowKey(e.Key), *e.Unknown), listKeys(e.Type))
	}
	if e.Key == "" {
		return e.problem()
	}
	return ShowKey(e.Key) + ": " + e.problem()
}

// Stray reports whether Unknown may be a piece of a value, and so of a secret: it is no name, or has
// no value of its own.
func (e *Error) Stray() bool {
	return e.Unknown != nil && (e.Value == nil || ShowKey(*e.Unknown) != *e.Unknown)
}

func (e *Error) problem() string {
	if e.Stray() {
		if end := strings.IndexAny(*e.Unknown, ":= "); end > 0 {
			if field, known := Find(e.Type, (*e.Unknown)[:end]); known {
				return "the key " + field.Key + " runs on into its value: write a colon and a space between them"
			}
		}
		return "an unknown key has no value or is no name, and is not shown since it may be part of a secret: " +
			"put a value that has a comma in quotes; " + listKeys(e.Type)
	}
	if e.Err != nil {
		return e.Err.Error()
	}
	want, got := Describe(e.Type), "a number"
	switch e.Value.(type) {
	case map[string]any, []any, string:
		got = Describe(reflect.TypeOf(e.Value))
	case bool:
		got = "a boolean"
	}
	if got == "a number" && strings.HasSuffix(want, "number") {
		return "must be " + want + " within the setting's range"
	}
	return "must be " + want + ", not " + got
}

func listKeys(t reflect.Type) string {
	var keys []string
	for _, field := range Fields(t) {
		keys = append(keys, field.Key)
	}
	if len(keys) == 0 {
		return "there are no keys to set here"
	}
	slices.Sort(keys)
	return "the keys here are " + strings.Join(keys, ", ")
}

// Describe says in an operator's words what a value of type t is, such as "a whole number".
func Describe(t reflect.Type) string {
	switch kind, zero := t.Kind(), reflect.Zero(t); {
	case kind == reflect.String, reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Struct, kind == reflect.Map && t.Key().Kind() == reflect.String:
		return "a map"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "base64 text"
	case kind == reflect.Slice:
		return "a list"
	case zero.CanInt(), zero.CanUint():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	}
	return "a " + t.String()
}
