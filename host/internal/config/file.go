package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 1 << 20
	noBreakSpace = "\u00a0"
)

func fileLayer(path string) (*layer, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the config file: %w", err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading the config file: %w", err)
	}
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB; is it the config file?", path)
	}
	base := filepath.Dir(path)
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		base = "" // A pipe has no folder of its own.
	}
	return documentLayer(path, content, base)
}

func documentLayer(name string, content []byte, base string) (*layer, error) {
	text, err := toUTF8(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	root, err := parseDocument(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w%s", name, err, syntaxHint(text))
	}
	l := newLayer()
	return l, l.add(root, decoder{source: name, hasLines: true, base: base})
}

// toUTF8 accepts UTF-8 and UTF-16, each with or without a byte order mark.
func toUTF8(content []byte) ([]byte, error) {
	unmarked := encoding.Nop
	switch bytes.IndexByte(content, 0) {
	case 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case 1:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	// The mark is cut here because BOMOverride would replace the invalid bytes that follow it.
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), content)
	if err != nil {
		return nil, fmt.Errorf("decoding the text: %w", err)
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", i+1)
		}
	}
	return text, nil
}

// parseDocument returns the one YAML document in text, or a null node if there is none.
func parseDocument(text []byte) (*yaml.Node, error) {
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case !isNull(root):
			return nil, fmt.Errorf("line %d starts a second YAML document; put all settings in one", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// syntaxHint names the leftovers of copying and pasting that the parser's own message does not.
func syntaxHint(text []byte) string {
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(strings.TrimLeft(line, " "), "#")
		switch {
		case strings.HasPrefix(line, "\t"):
			return fmt.Sprintf(" (line %d is indented with a tab; use spaces)", i+1)
		case strings.Contains(line, noBreakSpace):
			return fmt.Sprintf(" (line %d has a no-break space; use a plain one)", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf(" (line %d is a Markdown fence; remove it)", i+1)
		}
	}
	return ""
}
