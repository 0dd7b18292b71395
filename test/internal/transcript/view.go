package transcript

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// view is how a step wants its answer's body shown.
type view struct {
	form  string   // one of the forms below, or empty for the whole body
	paths []string // if set, only the values at these paths
	sorts []string
	masks []*regexp.Regexp
	// only, if set, picks the lines that are compared.
	only *regexp.Regexp
}

const (
	formHead    = "head"    // no body
	formRaw     = "raw"     // the text as sent, where its layout is the point
	formEntries = "entries" // a line for each entry of each list, so that marks can pick entries
	formDigests = "digests" // a digest for each path and schema of an OpenAPI document
)

func (v *view) parse(directive, argument string) error {
	switch {
	case directive == "sort":
		v.sorts = append(v.sorts, argument)
	case directive == "mask":
		pattern, err := regexp.Compile(argument)
		if err != nil {
			return err
		}
		v.masks = append(v.masks, pattern)
	case directive == "only":
		var err error
		v.only, err = regexp.Compile(argument)
		return err
	case strings.HasPrefix(argument, "."):
		v.paths = append(v.paths, strings.Fields(argument)...)
	case slices.Contains([]string{formHead, formRaw, formEntries, formDigests}, argument):
		v.form = argument
	default:
		return fmt.Errorf("show takes head, raw, entries, digests or paths that start with a dot, not %q", argument)
	}
	return nil
}

// mask applies the step's own masks. A pattern with a group masks only that group.
func (v *view) mask(text string) string {
	for _, pattern := range v.masks {
		matches := pattern.FindAllStringSubmatchIndex(text, -1)
		for _, match := range slices.Backward(matches) {
			if start, end := match[len(match)-2], match[len(match)-1]; start >= 0 {
				text = text[:start] + "<masked>" + text[end:]
			}
		}
	}
	return text
}

// lines shows a document whose random values are masked already. Past may be nil.
func (v *view) lines(document *node, past history) []string {
	return slices.DeleteFunc(v.allLines(document, past), func(line string) bool { return v.only != nil && !v.only.MatchString(line) })
}

func (v *view) allLines(document *node, past history) []string {
	document.walk(func(n *node) {
		n.text = v.mask(n.text)
		for _, column := range n.field("columnDefinitions").elements() {
			if description := column.field("description"); description.value() != "" {
				description.text = digest(description.text)
			}
		}
	})
	for _, path := range v.sorts {
		for _, list := range document.find(path) {
			slices.SortStableFunc(list.children, func(a, b *node) int { return strings.Compare(a.json(), b.json()) })
		}
	}
	switch {
	case v.form == formEntries:
		return entries(document, "")
	case v.form == formDigests:
		return digests(document, "")
	case len(v.paths) > 0:
		picked := &node{kind: objectNode}
		for _, path := range v.paths {
			picked.children = append(picked.children, &node{kind: arrayNode, key: path, children: document.find(path)})
		}
		return picked.block()
	case past != nil:
		past.elide(document, "")
	}
	return document.block()
}

// entries gives an object one line, and each entry of its lists a line that starts with the names above it.
func entries(n *node, place string) []string {
	if n.kind != objectNode {
		return []string{place + " " + n.inline()}
	}
	own := &node{kind: objectNode}
	var below []string
	for _, field := range n.children {
		isList := field.kind == arrayNode && len(field.children) > 0 && field.children[0].kind == objectNode
		if !isList && (field.key != "paths" || place != "") {
			own.children = append(own.children, field)
			continue
		}
		for _, entry := range field.children {
			below = append(below, entries(entry, place+"/"+cmp.Or(entryName(entry), field.key))...)
		}
	}
	return append([]string{cmp.Or(place, "/") + " " + own.inline()}, below...)
}

func entryName(entry *node) string {
	return cmp.Or(entry.key, entry.field("metadata", "name").value(), entry.field("name").value(),
		entry.field("resource").value(), entry.field("subresource").value(), entry.field("version").value())
}

func digests(n *node, place string) []string {
	var lines []string
	for _, child := range n.children {
		name := strings.TrimSpace(place + " " + child.key)
		switch name {
		case "paths", "definitions", "parameters", "components", "components schemas":
			lines = append(lines, digests(child, name)...)
		default:
			if place == "" {
				lines = append(lines, name+" "+child.inline())
				continue
			}
			// OpenAPI's field order carries no meaning, and depends on how a document was put together.
			child.walk(func(n *node) {
				slices.SortStableFunc(n.children, func(a, b *node) int { return strings.Compare(a.key, b.key) })
			})
			lines = append(lines, name+" "+digest(child.json()))
		}
	}
	slices.Sort(lines)
	return lines
}
