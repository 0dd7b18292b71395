package stored

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"
)

// encoding/json's structs won't do here: they match names whatever their case, and Kubernetes does not.

// jsonMetadata stops once it has what it needs, which is usually before a large spec.
func jsonMetadata(value []byte, metadata Message) (kind Type, err error) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	if first, err := decoder.Token(); err != nil || first != json.Delim('{') {
		return kind, errors.New("it is neither protobuf nor a JSON object")
	}
	missing := map[json.Token]any{"apiVersion": &kind.APIVersion, "kind": &kind.Kind, "metadata": metadata}
	for len(missing) > 0 && decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return kind, err
		}
		target, wanted := missing[name]
		if !wanted {
			target = new(json.RawMessage)
		}
		delete(missing, name)
		if err := decoder.Decode(target); err != nil {
			return kind, err
		}
	}
	return kind, nil
}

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
		text = found
		if string(text) == "null" {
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

// cutValue splits off a member's name or value. What remains begins with the delimiter that follows it.
func cutValue(text []byte) (value, remainder []byte) {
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
