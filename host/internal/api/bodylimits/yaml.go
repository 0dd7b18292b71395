package bodylimits

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	decoder "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// maxAliasedBytes is what a body could have held instead. The decoder's own limit counts nodes, and
// so lets one long string be repeated without end.
const maxAliasedBytes = 3 << 20

// maxMarks bounds the parser, which builds every node before any can be counted. It is more than a
// ConfigMap full of comma-separated digits holds.
const maxMarks = 600_000

// errAliasing has the decoder's wording.
var errAliasing = errors.New("yaml: document contains excessive aliasing")

// YAML returns an Excess, an error that stands for the decoder's, or nil.
func YAML(text []byte) error {
	if json.Valid(text) {
		return JSON(text)
	}
	if countMarks(text) > maxMarks {
		return Excess(fmt.Sprintf("a YAML body is limited to %d commas, brackets and list or map markers; "+
			"send it as JSON", maxMarks))
	}
	// Only a later version than the decoder's shows a document with its aliases unexpanded.
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		if decoder.Unmarshal(text, &unread{}) != nil {
			return nil
		}
		return err
	}
	walk := yamlWalk{expanding: map[*yaml.Node]bool{}}
	return walk.all(document.Content, 0)
}

// countMarks counts what may begin an entry, inside strings too. Each makes at most three nodes.
func countMarks(text []byte) (marks int) {
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			marks++
		case '-', ':', '?':
			// Line breaks beyond ASCII separate too.
			if i+1 < len(text) && (text[i+1] <= ' ' || text[i+1] >= utf8.RuneSelf) {
				marks++
			}
		}
	}
	return marks
}

// unread has the decoder parse a document and expand nothing.
type unread struct{}

func (*unread) UnmarshalYAML(func(any) error) error { return nil }

type yamlWalk struct {
	size
	aliasedBytes int
	expanding    map[*yaml.Node]bool
}

func (w *yamlWalk) all(nodes []*yaml.Node, depth int) error {
	for _, node := range nodes {
		if err := w.node(node, depth); err != nil {
			return err
		}
	}
	return nil
}

func (w *yamlWalk) node(node *yaml.Node, depth int) error {
	bytes := len(node.Value) + len(", ")
	w.add(bytes, depth)
	switch node.Kind {
	case yaml.MappingNode:
		w.objects++
		w.entries += max(len(node.Content)/2-1, 0)
		w.enter(depth + 1)
	case yaml.SequenceNode:
		w.entries += max(len(node.Content)-1, 0)
		w.enter(depth + 1)
	}
	err := w.check(size{})
	if len(w.expanding) > 0 {
		w.aliasedBytes += bytes
		if err != nil || w.aliasedBytes > maxAliasedBytes {
			return errAliasing
		}
	}
	switch {
	case err != nil:
		return err
	case node.Kind != yaml.AliasNode:
		return w.all(node.Content, depth+1)
	case w.expanding[node]:
		return fmt.Errorf("yaml: anchor '%s' value contains itself", node.Value)
	}
	w.expanding[node] = true
	defer delete(w.expanding, node)
	return w.node(node.Alias, depth)
}
