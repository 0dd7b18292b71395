package bodylimits

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// maxPointerSteps is far below maxDepth, since a patch keeps a copy of each level that it steps through.
const maxPointerSteps = 100

// JSON returns an Excess or nil.
func JSON(text []byte) error { return Patched(nil, text) }

// Patched is JSON for the result of a patch. An object that is past a limit already, as its
// managedFields can make it, may be patched if that takes it no further.
func Patched(before, after []byte) error {
	// Most bodies are too short, and have too few brackets, to reach any limit.
	brackets := bytes.Count(after, []byte("{")) + bytes.Count(after, []byte("["))
	if len(after) <= maxEntries && brackets <= maxDepth && brackets*len(after) <= maxWeight {
		return nil
	}
	var was, is size
	is.addJSON(after, 0)
	if is.check(was) == nil || !json.Valid(after) {
		return nil
	}
	was.addJSON(before, 0)
	return is.check(was)
}

// Pointer returns an Excess for a path of a JSON patch that is too long.
func Pointer(path string) error {
	if strings.Count(path, "/") > maxPointerSteps {
		return Excess(fmt.Sprintf("a path in a JSON patch is limited to %d steps", maxPointerSteps))
	}
	return nil
}

// addJSON measures text that lies outer levels deep.
func (s *size) addJSON(text []byte, outer int) {
	depth, counted := outer, 0
	for i := 0; i < len(text); i++ {
		next := depth
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case ',':
			s.entries++
		case '{':
			s.objects++
			next++
		case '[':
			next++
		case '}', ']':
			next = max(depth-1, outer)
		}
		if next != depth {
			s.add(i-counted, depth)
			depth, counted = next, i
			s.enter(depth)
		}
	}
}
