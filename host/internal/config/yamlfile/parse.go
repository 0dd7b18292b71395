// Package yamlfile reads the YAML that users write. It refuses what a parser would drop or misread
// in silence, and its errors give the line and the cause but quote no value, which may be a secret.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	older "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// NoBreakSpace is what copying from a web page leaves in the place of a space.
const NoBreakSpace = "\u00a0"

var (
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	misplaced     = regexp.MustCompile(`^yaml: (?:line (\d+): )?(did not find expected (?:key|node|','|'-'|<).*)`)
	standardTags  = []string{
		"!!null", "!!bool", "!!str", "!!int", "!!float", "!!timestamp", "!!binary", "!!seq", "!!map", "!!merge",
	}
)

// Parse returns the one YAML document in text, or a null node if there is none.
func Parse(text string) (*yaml.Node, error) {
	root, _, err := parse(text)
	return root, err
}

// parse also returns the line on which the document starts, which may follow empty ones.
func parse(text string) (root *yaml.Node, start int, _ error) {
	lines := strings.Split(text, "\n")
	if err := checkText(lines); err != nil {
		return nil, 0, fmt.Errorf("%w; save the file as UTF-8", err)
	}
	root = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	documents := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return root, start, nil
		}
		if err != nil {
			return nil, 0, fmt.Errorf("not valid YAML: %s%s", syntaxProblem(err, text), syntaxHint(lines))
		}
		if err := walk(&document, func(node *yaml.Node) error { return checkUnquoted(node, lines) }); err != nil {
			return nil, 0, err
		}
		switch {
		case len(document.Content) == 0 || IsNull(document.Content[0]):
		case !IsNull(root):
			return nil, 0, fmt.Errorf("line %d starts a second YAML document; put all settings in one", document.Line)
		default:
			root, start = document.Content[0], document.Line
		}
	}
}

// IsNull reports whether a node is null or empty.
func IsNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func walk(node *yaml.Node, visit func(*yaml.Node) error) error {
	if err := visit(node); err != nil {
		return err
	}
	for _, child := range node.Content {
		if err := walk(child, visit); err != nil {
			return err
		}
	}
	return nil
}

// checkText names the line and the cause, which the parser does not.
func checkText(lines []string) error {
	for i, line := range lines {
		if strings.Contains(line, "\x00") {
			return fmt.Errorf("line %d has a zero byte, as UTF-16 with no byte order mark does", i+1)
		}
		if !utf8.ValidString(line) {
			return fmt.Errorf("line %d is not UTF-8 text", i+1)
		}
	}
	return nil
}

// syntaxProblem corrects the parser's line, and restates its only message that quotes the input.
func syntaxProblem(err error, text string) string {
	// For these it counts from 0, and names where the enclosing map starts. Its older version names the mistake.
	if match := misplaced.FindStringSubmatch(err.Error()); match != nil {
		again := older.Unmarshal([]byte(text), new(struct{}))
		if closer := misplaced.FindStringSubmatch(fmt.Sprint(again)); closer != nil {
			match = closer
		}
		line, _ := strconv.Atoi(match[1]) // The first line has no number.
		return fmt.Sprintf("line %d: %s", min(line, strings.Count(strings.TrimRight(text, "\n"), "\n"))+1, match[2])
	}
	anchor := unknownAnchor.FindStringSubmatch(err.Error())
	if anchor == nil {
		return strings.TrimPrefix(err.Error(), "yaml: ")
	}
	before, _, _ := strings.Cut(text, "*"+anchor[1])
	return fmt.Sprintf("line %d: a value starts with *, but names no anchor; put it in quotes",
		strings.Count(before, "\n")+1)
}

// syntaxHint names the leftovers of copying and pasting that the parser's own message does not.
func syntaxHint(lines []string) string {
	for i, line := range lines {
		line, _, _ = strings.Cut(strings.TrimLeft(line, " "), "#")
		switch {
		case strings.HasPrefix(line, "\t"):
			return fmt.Sprintf(" (line %d is indented with a tab; use spaces)", i+1)
		case strings.Contains(line, NoBreakSpace):
			return fmt.Sprintf(" (line %d has a no-break space; use a plain one)", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf(" (line %d is a Markdown fence; remove it)", i+1)
		}
	}
	return ""
}

// checkUnquoted finds text that YAML has taken for its own syntax. Such a value would vanish, or become
// a key, which later errors quote.
func checkUnquoted(node *yaml.Node, lines []string) error {
	switch {
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, node.Tag):
		return fmt.Errorf("line %d: a value starts with !; put it in quotes", node.Line)
	case node.Anchor != "" && isEmpty(node):
		return fmt.Errorf("line %d: a value starts with &; put it in quotes", node.Line)
	case node.Kind != yaml.MappingNode || node.Style&yaml.FlowStyle == 0:
		return nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		line := lines[min(key.Line, len(lines))-1]
		if isEmpty(pair[1]) && key.Style == 0 && !strings.Contains(line, key.Value+": ") {
			return fmt.Errorf("line %d, column %d: an entry between { and } has no value; "+
				"write a space after a key's colon, and put a value that has a comma or a brace in quotes",
				key.Line, key.Column)
		}
	}
	return nil
}

func isEmpty(node *yaml.Node) bool { return IsNull(node) && node.Value == "" }

// CheckPasted refuses a value that a word processor or a web page has changed.
func CheckPasted(node *yaml.Node) error {
	switch {
	case node.Style != 0:
	case strings.IndexAny(node.Value, "“”‘’") == 0:
		return errors.New(`a value is in typographic quotes; use " or '`)
	case strings.Contains(node.Value, NoBreakSpace):
		return errors.New("a value has a no-break space; use a plain one, or quote it")
	}
	return nil
}
