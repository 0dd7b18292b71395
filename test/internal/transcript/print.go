package transcript

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	lineWidth     = 160
	longestString = 1500
	// A shorter value is easier to read than the note that it has not changed.
	shortestElided = 40
)

var (
	bareString = regexp.MustCompile(`^[A-Za-z/<][\w./<>#:@+-]*$`)
	bareKey    = regexp.MustCompile(`^[^\s,]+$`)
)

func showString(text string) string {
	if len(text) > longestString {
		text = fmt.Sprintf("%s... %d bytes %s", strings.ToValidUTF8(text[:120], ""), len(text), digest(text))
	}
	switch {
	case bareString.MatchString(text) && text != "true" && text != "false" && text != "null":
		return text
	case strings.Contains(text, `"`) && strconv.CanBackquote(text):
		return "`" + text + "`"
	default:
		return strconv.Quote(text)
	}
}

func showKey(key string) string {
	if !bareKey.MatchString(key) {
		key = strconv.Quote(key)
	}
	return key + ": "
}

// inline writes the value on one line, with no more quotes than it takes to tell types apart.
func (n *node) inline() string { return n.flow(showString, showKey, ", ") }

// block writes the value on as few lines as fit.
func (n *node) block() []string {
	if len(n.children) == 0 {
		return []string{n.inline()}
	}
	var lines []string
	lastIsOpen := false
	for _, child := range n.children {
		label := "- "
		if n.kind == objectNode {
			label = showKey(child.key)
		}
		line := label + child.inline()
		switch {
		case lastIsOpen && len(lines[len(lines)-1])+len(line) < lineWidth:
			lines[len(lines)-1] += ", " + line
		case len(line) < lineWidth || len(child.children) == 0 || child.key == "fieldsV1":
			lines, lastIsOpen = append(lines, line), n.kind == objectNode
		default:
			lines, lastIsOpen = append(lines, nest(label, child.block())...), false
		}
	}
	return lines
}

func nest(label string, inner []string) []string {
	var lines []string
	if label == "- " {
		lines, inner = []string{label + inner[0]}, inner[1:]
	} else {
		lines = []string{strings.TrimSpace(label)}
	}
	for _, line := range inner {
		lines = append(lines, "  "+line)
	}
	return lines
}

// history holds each part of each object as it was last shown. A part that is the same again is
// shown as (unchanged), which loses nothing and lets the effect of a write stand out.
type history map[string]string

// elide walks a document. Outside any object that has a UID, place is empty.
func (h history) elide(n *node, place string) {
	switch uid := n.field("metadata", "uid").value(); {
	case uid != "":
		place = uid
	case n.key == "columnDefinitions":
		h.repeats(n, n.key)
		return
	case place != "" && n.key != "metadata" && len(n.children) > 0:
		// A set of fields is unreadable in part.
		if h.repeats(n, place) || n.key == "fieldsV1" {
			return
		}
	}
	for i, child := range n.children {
		if place == "" {
			h.elide(child, "")
		} else {
			h.elide(child, place+"/"+cmp.Or(child.key, managerOf(child), strconv.Itoa(i)))
		}
	}
}

func managerOf(entry *node) string {
	return entry.field("manager").value() + entry.field("subresource").value()
}

// repeats notes the value at a place, and replaces it if it is the one noted before.
func (h history) repeats(n *node, place string) bool {
	text := n.json()
	same := h[place] == text && len(text) >= shortestElided
	h[place] = text
	if same {
		*n = node{key: n.key, text: "(unchanged)"}
	}
	return same
}
