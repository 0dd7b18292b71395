package config

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// maxNodes bounds the expansion of YAML aliases, which can be circular or exponential.
const maxNodes = 20_000

// decoder turns YAML nodes into values of the shape that Settings gives them. Its errors never
// quote a value from a plugin's config, which may be a secret.
type decoder struct {
	source string
	// hasLines is set for a file, where a line number means something.
	hasLines bool
	// base is the folder that relative paths start from; empty means the working directory.
	base    string
	origins map[string]string
	nodes   int
}

func (d *decoder) where(node *yaml.Node) string {
	if d.hasLines {
		return fmt.Sprintf("%s:%d", d.source, node.Line)
	}
	return d.source
}

func (d *decoder) mismatch(node *yaml.Node, key []string, want string) error {
	name := strings.Join(key, ".")
	if name == "" {
		name = "the file"
	}
	got := fmt.Sprintf("%q", node.Value)
	switch {
	case node.Kind == yaml.MappingNode:
		got = "a map"
	case node.Kind == yaml.SequenceNode:
		got = "a list"
	case isNull(node):
		got = "empty"
	case len(key) == 0 || slices.Contains(key, "config"):
		got = "a single value"
	}
	return fmt.Errorf("%s: %s must be %s, but is %s", d.where(node), name, want, got)
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func (d *decoder) decode(node *yaml.Node, want shape, key []string) (any, error) {
	if d.nodes++; d.nodes > maxNodes {
		return nil, fmt.Errorf("%s: more than %d values; is an alias circular?", d.where(node), maxNodes)
	}
	if node.Kind == yaml.AliasNode {
		return d.decode(node.Alias, want, key)
	}
	if unquoted := node.Kind == yaml.ScalarNode && node.Style == 0; unquoted && d.hasLines {
		if strings.IndexAny(node.Value, "“”‘’") == 0 {
			return nil, fmt.Errorf(`%s: a value is in typographic quotes; use " or '`, d.where(node))
		}
		if strings.Contains(node.Value, noBreakSpace) {
			return nil, fmt.Errorf("%s: a value has a no-break space; use a plain one, or quote the value", d.where(node))
		}
	}
	if want.Type == reflect.TypeFor[time.Duration]() {
		duration, err := time.ParseDuration(node.Value)
		if err != nil {
			return nil, d.mismatch(node, key, "a duration with a unit, such as 90s, 5m or 1h")
		}
		return duration, nil
	}
	switch want.Kind() {
	case reflect.Struct, reflect.Map:
		return d.decodeMap(node, want, key)
	case reflect.Slice:
		return d.decodeList(node, shape{Type: want.Elem(), isPath: want.isPath}, key)
	case reflect.String:
		return d.decodeText(node, want, key)
	case reflect.Int:
		number, err := strconv.Atoi(node.Value)
		if err != nil {
			return nil, d.mismatch(node, key, "a whole number")
		}
		return number, nil
	case reflect.Bool:
		switch strings.ToLower(node.Value) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return nil, d.mismatch(node, key, "true or false")
	default:
		return d.decodeFree(node, want, key)
	}
}

func (d *decoder) decodeMap(node *yaml.Node, want shape, key []string) (map[string]any, error) {
	values := map[string]any{}
	if isNull(node) {
		return values, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, d.mismatch(node, key, "a map of key: value pairs")
	}
	seen := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		keyNode, valueNode, name := pair[0], pair[1], pair[0].Value
		if keyNode.Kind != yaml.ScalarNode || name == "" {
			return nil, d.mismatch(keyNode, append(slices.Clip(key), "<key>"), "a name")
		}
		if first := seen[name]; first != nil {
			return nil, fmt.Errorf("%s: %s is set twice (first on line %d); keep one", d.where(keyNode), dotted(key, name), first.Line)
		}
		seen[name] = keyNode
		if keyNode.ShortTag() == "!!merge" {
			if err := d.inherit(values, valueNode, want, key); err != nil {
				return nil, err
			}
			continue
		}
		child, known := want.child(name)
		if !known {
			return nil, fmt.Errorf("%s: unknown setting %q; %s", d.where(keyNode), dotted(key, name), hint(want, key, name))
		}
		value, err := d.decode(valueNode, child, append(slices.Clip(key), name))
		if err != nil {
			return nil, err
		}
		values[name] = value
		d.origins[dotted(key, name)] = d.where(keyNode)
	}
	return values, nil
}

func hint(section shape, parent []string, unknown string) string {
	suggestion := section.suggest(parent, unknown)
	switch suggestion {
	case "":
		return "the settings here are " + strings.Join(section.keys(), ", ")
	case dotted(parent, unknown):
		return "write it as nested keys, one level for each dot"
	default:
		return fmt.Sprintf("did you mean %q?", suggestion)
	}
}

// inherit applies a YAML merge key: it fills in what values does not have yet.
func (d *decoder) inherit(values map[string]any, node *yaml.Node, want shape, key []string) error {
	parents := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		parents = node.Content
	}
	for _, parent := range parents {
		decoded, err := d.decode(parent, want, key)
		if err != nil {
			return err
		}
		inherited, isMap := decoded.(map[string]any)
		if !isMap {
			return d.mismatch(parent, append(slices.Clip(key), "<<"), "a map")
		}
		for name, value := range inherited {
			if _, set := values[name]; !set {
				values[name] = value
			}
		}
	}
	return nil
}

func (d *decoder) decodeList(node *yaml.Node, element shape, key []string) ([]any, error) {
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		return nil, d.mismatch(node, key, "a list, such as [a, b]")
	}
	values := make([]any, len(node.Content))
	for i, item := range node.Content {
		var err error
		if values[i], err = d.decode(item, element, append(slices.Clip(key), fmt.Sprint(i))); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// decodeText keeps a scalar as it was written, so that a checksum of digits is not a number.
func (d *decoder) decodeText(node *yaml.Node, want shape, key []string) (string, error) {
	switch {
	case node.Kind != yaml.ScalarNode:
		return "", d.mismatch(node, key, "a string")
	case isNull(node) || node.Value == "":
		return "", nil
	case !want.isPath, want.isOutput && node.Value == StandardOutput:
		return node.Value, nil
	}
	path, err := absolute(d.base, node.Value)
	if err != nil {
		return "", fmt.Errorf("%s: %s: %w", d.where(node), strings.Join(key, "."), err)
	}
	return path, nil
}

func absolute(base, path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	return filepath.Abs(path)
}

// decodeFree reads part of a plugin's config, as the values that JSON can carry.
func (d *decoder) decodeFree(node *yaml.Node, free shape, key []string) (any, error) {
	switch node.Kind {
	case yaml.MappingNode:
		return d.decodeMap(node, free, key)
	case yaml.SequenceNode:
		return d.decodeList(node, free, key)
	}
	switch node.ShortTag() {
	case "!!null", "!!bool", "!!int", "!!float":
		var value any
		err := node.Decode(&value)
		if number, isFloat := value.(float64); err != nil || isFloat && (math.IsNaN(number) || math.IsInf(number, 0)) {
			return nil, d.mismatch(node, key, "a string, a finite number, true or false")
		}
		return value, nil
	default:
		return node.Value, nil
	}
}
