// Package configdecode turns a config into a Go value. It reads the host's settings and every plugin's
// config, so both follow the same rules. A plugin need not call it: the Serve functions do.
//
// A struct's `json` tags name its keys. Case and underscores don't matter in a key, since an environment
// variable can't carry them. Structs and maps merge, lists are replaced, and null keeps the default.
// A single value is read as encoding/json reads it.
package configdecode

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/go-viper/mapstructure/v2"
	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/v2"
)

// Decode merges the layers, lowest first, and lays the result over defaults. It modifies neither.
// A mistake in the result is an *Error.
func Decode[T any](defaults T, layers ...map[string]any) (T, error) {
	merged := koanf.New(".")
	for _, layer := range layers {
		if err := merged.Load(confmap.Provider(layer, ""), nil); err != nil {
			return defaults, err
		}
	}
	err := decoder{keepAny: true}.decode("", merged.Raw(), reflect.ValueOf(&defaults).Elem())
	return defaults, err
}

// DecodeJSON is Decode for one layer in JSON, which may be empty.
func DecodeJSON[T any](defaults T, encoded []byte) (T, error) {
	if len(bytes.TrimSpace(encoded)) == 0 {
		return defaults, nil
	}
	var layer any
	parser := json.NewDecoder(bytes.NewReader(encoded))
	parser.UseNumber()
	if parser.Decode(&layer) != nil {
		return defaults, errors.New("is not valid JSON") // The parser's own message quotes the text.
	}
	err := decoder{}.decode("", layer, reflect.ValueOf(&defaults).Elem())
	return defaults, err
}

type decoder struct {
	// keepAny gives a field of type any the layer's own value. Through JSON, a large integer would be rounded.
	keepAny bool
}

// decode lays value over target. key is the way to target from the caller's own, and leads the key of an error.
func (d decoder) decode(key string, value any, target reflect.Value) error {
	walker, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result:     target.Addr().Interface(),
		TagName:    "json",
		MatchName:  func(written, key string) bool { return written == key }, // overlayStruct has matched them.
		DecodeHook: mapstructure.DecodeHookFuncValue(d.visit),
	})
	if err != nil {
		return err
	}
	err = walker.Decode(value)
	var place *mapstructure.DecodeError
	var mistake *Error
	if !errors.As(err, &place) || !errors.As(place, &mistake) {
		return err
	}
	mistake.Key = Join(Join(key, place.Name()), mistake.Key)
	return mistake
}

// visit runs before mapstructure reads a value, and returns what is left for it to read. Whatever target
// shares with the defaults is replaced first, since mapstructure writes through pointers, maps and slices.
func (d decoder) visit(from, target reflect.Value) (any, error) {
	value := from.Interface()
	members, isMap := value.(map[string]any)
	_, isList := value.([]any)
	switch target.Addr().Interface().(type) {
	case json.Unmarshaler:
		return nil, setSingle(value, target)
	case encoding.TextUnmarshaler:
		if !isMap && !isList {
			value = fmt.Sprint(value) // A number or a boolean is its own text.
		}
		return nil, setSingle(value, target)
	}

	switch kind := target.Kind(); {
	case kind == reflect.Pointer:
		fresh := reflect.New(target.Type().Elem())
		if !target.IsNil() {
			fresh.Elem().Set(target.Elem())
		}
		target.Set(fresh)
		return value, nil
	case kind == reflect.Struct && isMap:
		return d.overlayStruct(members, target)
	case kind == reflect.Map && isMap && target.Type().Key().Kind() == reflect.String:
		return nil, d.overlayMap(members, target)
	case kind == reflect.Slice && isList, kind == reflect.Interface && d.keepAny:
		target.SetZero()
		return value, nil
	}
	return nil, setSingle(value, target)
}

// overlayStruct returns the members that mapstructure may read, each under its field's own key. Its rules
// for embedded structs are not JSON's, and it follows a field's pointer before visit can replace it.
func (d decoder) overlayStruct(members map[string]any, target reflect.Value) (map[string]any, error) {
	left, written := map[string]any{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		field, known := Find(target.Type(), name)
		if !known {
			return nil, &Error{Type: target.Type(), Unknown: &name, Value: members[name]}
		}
		if other, twice := written[field.Key]; twice {
			return nil, &Error{Err: fmt.Errorf("%q and %q both set %s: keep one", other, name, field.Key)}
		}
		written[field.Key] = name
		if len(field.Index) == 1 && field.Type.Kind() != reflect.Pointer {
			left[field.Key] = members[name]
			continue
		}
		if err := d.decode(field.Key, members[name], target.FieldByIndex(field.Index)); err != nil {
			return nil, err
		}
	}
	return left, nil
}

// overlayMap lays each member over the entry of its name, which mapstructure would start from zero.
func (d decoder) overlayMap(members map[string]any, target reflect.Value) error {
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
		if err := d.decode(name, members[name], entry); err != nil {
			return err
		}
		merged.SetMapIndex(index, entry)
	}
	target.Set(merged)
	return nil
}

// setSingle leaves a value to encoding/json, which refuses the numbers that mapstructure would cut to fit.
func setSingle(value any, target reflect.Value) error {
	target.SetZero()
	encoded, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(encoded, target.Addr().Interface())
	}
	_, wrongType := errors.AsType[*json.UnmarshalTypeError](err)
	_, hasOwnForm := target.Addr().Interface().(json.Unmarshaler)
	if wrongType && !hasOwnForm {
		return &Error{Type: target.Type(), Value: value}
	}
	if err != nil {
		return &Error{Err: err}
	}
	return nil
}
