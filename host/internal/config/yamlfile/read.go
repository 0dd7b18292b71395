package yamlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// Read returns in JSON a file that is in one of Kubernetes' formats, or nothing if it holds no document.
func Read(path string) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return ToJSON(text)
}

// ToJSON is Read for text that textfile has decoded.
func ToJSON(text []byte) ([]byte, error) {
	root, start, err := parse(string(text))
	switch {
	case err != nil && json.Valid(text) && checkText([]string{string(text)}) == nil:
		return text, nil // YAML lacks some of JSON's escapes.
	case err != nil || IsNull(root):
		return nil, err
	case root.Kind != yaml.MappingNode:
		return nil, fmt.Errorf("line %d: the file must be a map of key: value pairs", root.Line)
	}
	if err := walk(root, checkNode); err != nil {
		return nil, err
	}
	// Kubernetes' own parser gives the values their types. It reads only the first document, even an empty one.
	lines := strings.SplitAfterN(string(text), "\n", start)
	converted, err := kubeyaml.YAMLToJSON([]byte(lines[len(lines)-1]))
	if err != nil { // Its message quotes the value.
		return nil, errors.New("a value has no form in JSON; check the tags, aliases and merge keys, " +
			"and put text such as .inf in quotes")
	}
	return converted, nil
}

func checkNode(node *yaml.Node) error {
	if err := CheckPasted(node); err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: a key is not a name", key.Line)
		}
		if first, twice := lines[key.Value]; twice {
			return fmt.Errorf("line %d: %s is set twice (first on line %d); keep one",
				key.Line, configdecode.ShowKey(key.Value), first)
		}
		lines[key.Value] = key.Line
	}
	return nil
}

// ErrOtherKind is the cause when a file is not of the kind that was asked for.
var ErrOtherKind = errors.New("it must have apiVersion")

// Decode turns what Read returned into the scheme's internal type T. It refuses an unknown field: a
// misspelt rule would otherwise not be enforced. apiVersion and kind are for the error.
func Decode[T runtime.Object](content []byte, scheme *runtime.Scheme, apiVersion, kind string) (T, error) {
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDecoder()
	decoded, err := runtime.Decode(decoder, content)
	object, isKind := decoded.(T)
	// Some of these errors quote the whole file.
	if err == nil && !isKind || runtime.IsMissingKind(err) || runtime.IsMissingVersion(err) ||
		runtime.IsNotRegisteredError(err) {
		return object, fmt.Errorf("%w: %s and kind: %s", ErrOtherKind, apiVersion, kind)
	}
	return object, err
}

// Load is Read and Decode.
func Load[T runtime.Object](path string, scheme *runtime.Scheme, apiVersion, kind string) (object T, _ error) {
	content, err := Read(path)
	if err != nil {
		return object, err
	}
	return Decode[T](content, scheme, apiVersion, kind)
}
