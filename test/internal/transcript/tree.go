package transcript

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

type nodeKind int

const (
	literalNode nodeKind = iota // a number, true, false or null
	stringNode
	objectNode
	arrayNode
)

// node is a JSON value that keeps the order of its fields, since that is part of an answer.
type node struct {
	kind     nodeKind
	key      string // its name in the parent, if that is an object
	text     string
	children []*node
}

func parseJSON(data []byte) (*node, error) {
	if !json.Valid(data) {
		return nil, errors.New("not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return readNode(decoder)
}

func readNode(decoder *json.Decoder) (*node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Delim:
		if token == '{' {
			return readChildren(decoder, objectNode)
		}
		return readChildren(decoder, arrayNode)
	case string:
		return &node{kind: stringNode, text: token}, nil
	case nil:
		return &node{text: "null"}, nil
	default:
		return &node{text: fmt.Sprint(token)}, nil
	}
}

func readChildren(decoder *json.Decoder, kind nodeKind) (*node, error) {
	parent := &node{kind: kind}
	for decoder.More() {
		key := &node{}
		if kind == objectNode {
			var err error
			if key, err = readNode(decoder); err != nil {
				return nil, err
			}
		}
		child, err := readNode(decoder)
		if err != nil {
			return nil, err
		}
		child.key = key.text
		parent.children = append(parent.children, child)
	}
	_, err := decoder.Token()
	return parent, err
}

// field returns the value below the given keys, or nil.
func (n *node) field(keys ...string) *node {
	for _, key := range keys {
		i := slices.IndexFunc(n.elements(), func(child *node) bool { return child.key == key })
		if i < 0 {
			return nil
		}
		n = n.children[i]
	}
	return n
}

func (n *node) elements() []*node {
	if n == nil {
		return nil
	}
	return n.children
}

func (n *node) value() string {
	if n == nil {
		return ""
	}
	return n.text
}

// find returns the values at a path such as .items.*.metadata.name, where * is every child.
func (n *node) find(path string) []*node {
	found := []*node{n}
	for _, key := range strings.FieldsFunc(path, func(r rune) bool { return r == '.' }) {
		var next []*node
		for _, parent := range found {
			for _, child := range parent.children {
				if key == "*" || key == child.key {
					next = append(next, child)
				}
			}
		}
		found = next
	}
	return found
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, child := range n.children {
		child.walk(visit)
	}
}

// json writes the value as compact JSON.
func (n *node) json() string {
	quote := func(text string) string {
		quoted, _ := json.Marshal(text) // a string always encodes
		return string(quoted)
	}
	return n.flow(quote, func(key string) string { return quote(key) + ":" }, ",")
}

func (n *node) flow(text, key func(string) string, comma string) string {
	parts := make([]string, len(n.children))
	for i, child := range n.children {
		parts[i] = child.flow(text, key, comma)
		if n.kind == objectNode {
			parts[i] = key(child.key) + parts[i]
		}
	}
	switch n.kind {
	case objectNode:
		return "{" + strings.Join(parts, comma) + "}"
	case arrayNode:
		return "[" + strings.Join(parts, comma) + "]"
	case stringNode:
		return text(n.text)
	default:
		return n.text
	}
}

// digest stands for a text that is compared but too long to be worth reading.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("<sha:%x>", sum[:5])
}
