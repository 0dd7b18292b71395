package metadata

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// encoding/json's structs won't do here: they match names whatever their case, and Kubernetes does not.

func jsonLabels(value []byte) (Labels, bool) {
	object, ok := jsonAt(value, "metadata", "labels")
	if !ok || object == nil {
		return nil, ok
	}
	var labels Labels
	ok = eachMember(object, func(name, text []byte) bool {
		value, isString := jsonString(text)
		labels = append(labels, Label{name, value})
		return isString
	})
	return labels, ok
}

// jsonAt returns the text at a path of members, which is nil where that is absent or null.
func jsonAt(value []byte, names ...string) ([]byte, bool) {
	text := trimLeft(value)
	ok := json.Valid(value) && text[0] == '{'
	for i := 0; ok && text != nil && i < len(names); i++ {
		var found []byte
		ok = eachMember(text, func(name, member []byte) bool {
			if string(name) != names[i] {
				return true
			}
			first := found == nil
			found = member
			return first
		})
		if text = found; string(text) == "null" {
			text = nil
		}
	}
	return text, ok
}

// eachMember reports whether valid JSON text is an object and all visits were good.
func eachMember(text []byte, visit func(name, value []byte) bool) bool {
	if text[0] != '{' {
		return false
	}
	for text = trimLeft(text[1:]); text[0] != '}'; {
		var quoted, value []byte
		quoted, text = cutValue(text)
		value, text = cutValue(trimLeft(text[1:]))
		if name, ok := jsonString(quoted); !ok || !visit(name, value) {
			return false
		}
		if text[0] == ',' {
			text = trimLeft(text[1:])
		}
	}
	return true
}

// cutValue splits off a member's name or value. The rest begins with the delimiter that follows it.
func cutValue(text []byte) (value, rest []byte) {
	for i, depth := 0, 0; ; i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ':' || c == ',' || c == '}'):
			return bytes.TrimRight(text[:i], space), text[i:]
		case c == '}' || c == ']':
			depth--
		}
	}
}

const space = " \t\r\n"

func trimLeft(text []byte) []byte { return bytes.TrimLeft(text, space) }

func jsonString(text []byte) ([]byte, bool) {
	if text[0] != '"' {
		return nil, false
	}
	if bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text) {
		return text[1 : len(text)-1], true
	}
	var unquoted string
	err := json.Unmarshal(text, &unquoted)
	return []byte(unquoted), err == nil
}
