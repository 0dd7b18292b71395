package config

import (
	"fmt"
	"reflect"
	"strings"

	koanfmaps "github.com/knadh/koanf/maps"
	"go.yaml.in/yaml/v3"
)

// layer is one source's values, already of the types that Settings wants.
type layer struct {
	values map[string]any
	// origins says, for each dotted key, where it was written.
	origins map[string]string
}

func newLayer() *layer {
	return &layer{values: map[string]any{}, origins: map[string]string{}}
}

// add checks a whole settings tree and merges it into the layer.
func (l *layer) add(root *yaml.Node, d decoder) error {
	d.origins = l.origins
	value, err := d.decode(root, settingsShape, nil)
	if err != nil {
		return err
	}
	koanfmaps.Merge(value.(map[string]any), l.values)
	return nil
}

// set adds one value under a key.
func (l *layer) set(source string, key []string, value *yaml.Node) error {
	for i := len(key) - 1; i >= 0; i-- {
		value = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{literal(key[i]), value}}
	}
	return l.add(value, decoder{source: source})
}

// lookUp returns the map under key, or nil.
func (l *layer) lookUp(key []string) map[string]any {
	values := l.values
	for _, name := range key {
		values, _ = values[name].(map[string]any)
	}
	return values
}

func literal(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

func flagLayer(sets []string, flags []Flag) (*layer, error) {
	l := newLayer()
	for _, set := range sets {
		name, text, found := strings.Cut(set, "=")
		name = strings.TrimSpace(name)
		if !found || name == "" {
			return nil, fmt.Errorf("--set %q: want KEY=YAML, as in --set log.level=debug", set)
		}
		key := strings.Split(name, ".")
		value, err := parseDocument([]byte(text))
		if err != nil {
			if kindOf(key) != reflect.String {
				return nil, fmt.Errorf("--set %s: %w", name, err)
			}
			// An address such as [::1]:6443 is not YAML, yet can mean only itself.
			value = literal(text)
		}
		if err := l.set("--set "+name, key, value); err != nil {
			return nil, err
		}
	}
	for _, flag := range flags {
		if err := l.set(flag.Name, strings.Split(flag.Key, "."), literal(flag.Value)); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// kindOf is the kind of the setting under key: Interface inside a plugin's config, Invalid if unknown.
func kindOf(key []string) reflect.Kind {
	at := settingsShape
	for _, name := range key {
		var found bool
		if at, found = at.child(name); !found {
			return reflect.Invalid
		}
	}
	return at.Kind()
}
