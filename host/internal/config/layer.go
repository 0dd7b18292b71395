package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	koanfmaps "github.com/knadh/koanf/maps"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-project/bulkhead/host/internal/config/yamlfile"
	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

// layer is one source's values. They fit Settings, and have its own keys however they were written.
type layer struct {
	values map[string]any
	// origins says, for each dotted key, where it was written.
	origins map[string]string
}

func newLayer() *layer {
	return &layer{values: map[string]any{}, origins: map[string]string{}}
}

// add checks a whole settings tree and merges it into the layer.
func (l *layer) add(root *yaml.Node, r reader) error {
	r.origins = l.origins
	read, err := r.read(root, allSettings, "")
	if err != nil {
		return err
	}
	values, isMap := read.(map[string]any)
	if !isMap {
		return fmt.Errorf("%s: the file must be a map of key: value pairs", r.where(root))
	}
	if _, err := configdecode.Decode(Settings{}, values); err != nil {
		return l.locate(err)
	}
	koanfmaps.Merge(values, l.values)
	return nil
}

// set adds one value under a key.
func (l *layer) set(source string, key []string, value *yaml.Node) error {
	for _, name := range slices.Backward(key) {
		value = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{literal(name), value}}
	}
	return l.add(value, reader{source: source})
}

// setYAML adds one value that is written in YAML.
func (l *layer) setYAML(source string, key []string, text string) error {
	at := allSettings
	for _, name := range key {
		at, _ = at.child(name)
	}
	value, err := yamlfile.Parse(text)
	if err != nil && at.Type.Kind() == reflect.String {
		value, err = literal(text), nil // An address such as [::1]:6443 is not YAML, yet can mean only itself.
	}
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	return l.set(source, key, value)
}

func (l *layer) setValues(values []Value) error {
	for _, value := range values {
		var node yaml.Node
		if err := node.Encode(value.Value); err != nil {
			return fmt.Errorf("%s: %w", value.Source, err)
		}
		if err := l.set(value.Source, strings.Split(value.Key, "."), &node); err != nil {
			return err
		}
	}
	return nil
}

// lookUp returns the map under key, or nil.
func (l *layer) lookUp(key ...string) map[string]any {
	values := l.values
	for _, name := range key {
		values, _ = values[name].(map[string]any)
	}
	return values
}

// locate restates the decoder's error with the place where the mistake was written. It does not quote
// what stands for a whole section, which may be a plugin's secret.
func (l *layer) locate(err error) error {
	mistake, known := errors.AsType[*configdecode.Error](err)
	if !known || mistake.Err != nil {
		return err
	}
	if mistake.Unknown != nil {
		unknown := *mistake.Unknown
		key := configdecode.Join(mistake.Key, unknown)
		if mistake.Stray() && suggest(mistake.Type, mistake.Key, unknown) == "" {
			return fmt.Errorf("%s: %w", l.origins[key], mistake)
		}
		advice := advise(mistake.Type, mistake.Key, unknown)
		return fmt.Errorf("%s: unknown setting %q; %s", l.origins[key], key, advice)
	}
	want := configdecode.Describe(mistake.Type)
	kind := mistake.Type.Kind()
	isSection := kind == reflect.Struct || kind == reflect.Map
	switch {
	case isSection:
		want += " of key: value pairs"
	case kind == reflect.Slice:
		want += ", such as [a, b]"
	case mistake.Type == reflect.TypeFor[time.Duration]():
		want = "a duration with a unit, such as 90s, 5m or 1h"
	}
	var got string
	switch text, isText := mistake.Value.(string); {
	case !isText:
		got = configdecode.Describe(reflect.TypeOf(mistake.Value))
	case text == "":
		got = "empty"
	case isSection && strings.Contains(text, ":"):
		got = "a single value; a key's colon needs a space after it"
	case isSection:
		got = "a single value"
	default:
		got = configdecode.Quote(text)
	}
	return fmt.Errorf("%s: %s must be %s, but is %s",
		l.origins[mistake.Key], configdecode.ShowKey(mistake.Key), want, got)
}
