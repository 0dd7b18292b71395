package pluginruntime

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// DecodeConfig lays a JSON object over a plugin's defaults, which it does not modify.
//
// It walks the value itself because encoding/json names neither the path of an unknown key nor the
// key of a failed UnmarshalText, and writes through to the defaults' maps, slices and pointers.
// Its errors never quote a value, which may be a secret.
func DecodeConfig[Config any](defaults Config, encoded []byte) (Config, error) {
	config := defaults
	if len(bytes.TrimSpace(encoded)) == 0 {
		return config, nil
	}
	err := overlay(reflect.ValueOf(&config).Elem(), bytes.TrimSpace(encoded), "")
	return config, err
}

func overlay(target reflect.Value, value json.RawMessage, key string) error {
	if string(value) == "null" {
		return nil
	}
	switch decoder := target.Addr().Interface().(type) {
	case json.Unmarshaler:
		target.SetZero()
		return atKey(key, decoder.UnmarshalJSON(value))
	case encoding.TextUnmarshaler:
		if value[0] == '{' || value[0] == '[' {
			return wrongType(key, "a string", value)
		}
		text := string(value) // a number or a boolean is its own text
		_ = json.Unmarshal(value, &text)
		target.SetZero()
		return atKey(key, decoder.UnmarshalText([]byte(text)))
	}

	switch kind := target.Kind(); {
	case kind == reflect.Pointer:
		fresh := reflect.New(target.Type().Elem())
		if !target.IsNil() {
			fresh.Elem().Set(target.Elem())
		}
		target.Set(fresh)
		return overlay(fresh.Elem(), value, key)
	case kind == reflect.Struct:
		return overlayStruct(target, value, key)
	case kind == reflect.Map && target.Type().Key().Kind() == reflect.String:
		return overlayMap(target, value, key)
	case kind == reflect.Slice && target.Type().Elem().Kind() != reflect.Uint8:
		return replaceList(target, value, key)
	}
	target.SetZero()
	if json.Unmarshal(value, target.Addr().Interface()) != nil {
		return wrongType(key, describeType(target.Type()), value)
	}
	return nil
}

func overlayStruct(target reflect.Value, value json.RawMessage, key string) error {
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return wrongType(key, "a map", value)
	}
	fields := map[string]reflect.Value{}
	collectFields(target, fields)
	written := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		meant := spell(name, fields)
		field, ok := fields[meant]
		if other, twice := written[meant]; twice {
			return fmt.Errorf("%q and %q both set %s: keep one", childKey(key, other), childKey(key, name), childKey(key, meant))
		}
		written[meant] = name
		if !ok && len(fields) == 0 {
			return fmt.Errorf("unknown key %q: there are no keys to set here", childKey(key, name))
		}
		if !ok {
			return fmt.Errorf("unknown key %q: the keys here are %s", childKey(key, name), strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if err := overlay(field, members[name], childKey(key, meant)); err != nil {
			return err
		}
	}
	return nil
}

// spell returns the key that name stands for. An environment variable can't carry a key's case, so
// where no key is spelt exactly so, one that differs only in case and underscores will do.
func spell(name string, fields map[string]reflect.Value) string {
	if _, exact := fields[name]; exact {
		return name
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if strings.EqualFold(strings.ReplaceAll(key, "_", ""), strings.ReplaceAll(name, "_", "")) {
			return key
		}
	}
	return name
}

// collectFields finds a struct's fields by key. Its own hide those of the structs that it embeds.
func collectFields(target reflect.Value, fields map[string]reflect.Value) {
	var embedded []reflect.Value
	for i := range target.NumField() {
		field := target.Type().Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct {
			embedded = append(embedded, target.Field(i))
			continue
		}
		if name == "" {
			name = field.Name
		}
		if _, hidden := fields[name]; !hidden && field.IsExported() && name != "-" {
			fields[name] = target.Field(i)
		}
	}
	for _, inner := range embedded {
		collectFields(inner, fields)
	}
}

func overlayMap(target reflect.Value, value json.RawMessage, key string) error {
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return wrongType(key, "a map", value)
	}
	merged := reflect.MakeMap(target.Type())
	for name, entry := range target.Seq2() {
		merged.SetMapIndex(name, entry)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		index := reflect.ValueOf(name).Convert(target.Type().Key())
		entry := reflect.New(target.Type().Elem()).Elem()
		if existing := merged.MapIndex(index); existing.IsValid() {
			entry.Set(existing)
		}
		if err := overlay(entry, members[name], childKey(key, name)); err != nil {
			return err
		}
		merged.SetMapIndex(index, entry)
	}
	target.Set(merged)
	return nil
}

func replaceList(target reflect.Value, value json.RawMessage, key string) error {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) != nil {
		return wrongType(key, "a list", value)
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		if err := overlay(target.Index(i), item, fmt.Sprintf("%s[%d]", key, i)); err != nil {
			return err
		}
	}
	return nil
}

func childKey(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}

func atKey(key string, err error) error {
	if err == nil || key == "" {
		return err
	}
	return fmt.Errorf("%s: %w", key, err)
}

func wrongType(key, want string, value json.RawMessage) error {
	got := "a number"
	switch value[0] {
	case '{':
		got = "a map"
	case '[':
		got = "a list"
	case '"':
		got = "a string"
	case 't', 'f':
		got = "a boolean"
	default:
		if strings.Contains(want, "number") {
			return atKey(key, errors.New("must be "+want+" within the setting's range"))
		}
	}
	return atKey(key, fmt.Errorf("must be %s, not %s", want, got))
}

func describeType(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Slice:
		return "base64 text"
	case zero.CanInt(), zero.CanUint():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	}
	return "a " + t.String()
}
