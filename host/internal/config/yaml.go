package config

import (
	"cmp"
	"errors"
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

	"github.com/bulkhead-project/bulkhead/host/internal/config/yamlfile"
	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// These bound the expansion of YAML aliases, which can be circular or exponential.
const maxNodes, maxKeyLength = 20_000, 2_000

var switchWords = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func literal(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// reader turns YAML into the plain values that the decoder takes, and notes where each was written, which
// a YAML library's own conversion forgets. Whether they fit the settings is for the decoder to say.
type reader struct {
	source string
	// hasLines is set for a file, where a line number means something.
	hasLines bool
	// base is the folder that relative paths start from; empty means the working directory.
	base    string
	origins map[string]string
	nodes   int
}

func (r *reader) where(node *yaml.Node) string {
	if r.hasLines {
		return fmt.Sprintf("%s:%d", r.source, node.Line)
	}
	return r.source
}

func (r *reader) read(node *yaml.Node, at setting, key string) (any, error) {
	r.nodes++
	if r.nodes > maxNodes || len(key) > maxKeyLength {
		return nil, fmt.Errorf("%s: the values are too many or too deep; is an alias circular?", r.where(node))
	}
	switch node.Kind {
	case yaml.AliasNode:
		return r.read(node.Alias, at, key)
	case yaml.MappingNode:
		return r.readMap(node, at, key)
	case yaml.SequenceNode:
		return r.readList(node, at, key)
	}
	if err := yamlfile.CheckPasted(node); err != nil && r.hasLines {
		return nil, fmt.Errorf("%s: %w", r.where(node), err)
	}
	value, err := r.readScalar(node, at)
	if err != nil {
		return nil, fmt.Errorf("%s: %s %w", r.where(node), configdecode.ShowKey(key), err)
	}
	return value, nil
}

func (r *reader) readMap(node *yaml.Node, at setting, key string) (map[string]any, error) {
	values, lines := map[string]any{}, map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		name, content := pair[0], pair[1]
		if name.Kind != yaml.ScalarNode || name.Value == "" {
			return nil, fmt.Errorf("%s: a key in %s is not a name",
				r.where(name), cmp.Or(configdecode.ShowKey(key), "the settings"))
		}
		child, _ := at.child(name.Value)
		childKey := configdecode.Join(key, child.Key)
		if first, twice := lines[child.Key]; twice {
			return nil, fmt.Errorf("%s: %s is set twice (first on line %d); keep one",
				r.where(name), configdecode.ShowKey(childKey), first)
		}
		lines[child.Key] = name.Line

		var err error
		if name.ShortTag() == "!!merge" {
			err = r.inherit(values, content, at, key)
		} else {
			values[child.Key], err = r.read(content, child, childKey)
			r.origins[childKey] = r.where(name)
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// inherit applies a YAML merge key: it fills in what values does not have yet.
func (r *reader) inherit(values map[string]any, node *yaml.Node, at setting, key string) error {
	parents := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		parents = node.Content
	}
	for _, parent := range parents {
		read, err := r.read(parent, at, key)
		if err != nil {
			return err
		}
		inherited, isMap := read.(map[string]any)
		if !isMap {
			merge := configdecode.Join(configdecode.ShowKey(key), "<<")
			return fmt.Errorf("%s: %s must be a map", r.where(parent), merge)
		}
		for name, value := range inherited {
			if _, set := values[name]; !set {
				values[name] = value
			}
		}
	}
	return nil
}

func (r *reader) readList(node *yaml.Node, at setting, key string) (values []any, err error) {
	if at.Type.Kind() == reflect.Slice {
		at.Type = at.Type.Elem()
	}
	values = make([]any, len(node.Content))
	for i, item := range node.Content {
		itemKey := fmt.Sprintf("%s[%d]", key, i)
		r.origins[itemKey] = r.where(item)
		if values[i], err = r.read(item, at, itemKey); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// readScalar reads text as its setting's type, so that a checksum of digits is not a number. Text that
// can't be of that type stays as it is, for the decoder to refuse.
func (r *reader) readScalar(node *yaml.Node, at setting) (any, error) {
	text, kind := node.Value, at.Type.Kind()
	if yamlfile.IsNull(node) {
		text = ""
	}
	on, isSwitch := switchWords[strings.ToLower(text)]
	number, numberErr := strconv.Atoi(text)
	duration, durationErr := time.ParseDuration(text)
	path := at.Tag.Get("path")
	switch {
	case kind == reflect.Interface:
		return readFree(node)
	case kind == reflect.Slice && yamlfile.IsNull(node):
		return []any{}, nil
	case (kind == reflect.Struct || kind == reflect.Map) && yamlfile.IsNull(node):
		return map[string]any{}, nil
	case kind == reflect.Bool && isSwitch:
		return on, nil
	case kind == reflect.Int && numberErr == nil:
		return number, nil
	case at.Type == reflect.TypeFor[time.Duration]() && durationErr == nil:
		return duration, nil
	case kind != reflect.String, path == "", text == "", path == "output" && text == StandardOutput:
		return text, nil
	}
	if err := textfile.CheckPath(text); err != nil {
		return nil, err
	}
	return absolute(r.base, text)
}

// readFree reads a scalar in a plugin's config as a value that JSON can carry.
func readFree(node *yaml.Node) (value any, err error) {
	if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float"}, node.ShortTag()) {
		return node.Value, nil
	}
	err = node.Decode(&value)
	if number, _ := value.(float64); err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return nil, errors.New("must be a string, a finite number, true or false")
	}
	return value, nil
}

func absolute(base, path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("starts with ~, but %w", err)
		}
		return filepath.Join(home, path[1:]), nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	return filepath.Abs(path)
}
