package config

import (
	"reflect"
	"strings"
)

// shape is what may be written at one place in the settings.
type shape struct {
	reflect.Type
	isPath bool
	// isOutput is a path that may also be StandardOutput.
	isOutput bool
}

var settingsShape = shape{Type: reflect.TypeFor[Settings]()}

// keys lists the fixed keys of a section, and nothing for a map.
func (s shape) keys() []string {
	if s.Kind() != reflect.Struct {
		return nil
	}
	keys := make([]string, s.NumField())
	for i := range keys {
		keys[i] = s.Field(i).Tag.Get("koanf")
	}
	return keys
}

func (s shape) child(key string) (shape, bool) {
	switch s.Kind() {
	case reflect.Interface:
		return s, true
	case reflect.Map:
		return shape{Type: s.Elem()}, true
	}
	for i, name := range s.keys() {
		if name == key {
			path := s.Field(i).Tag.Get("path")
			return shape{Type: s.Field(i).Type, isPath: path != "", isOutput: path == "output"}, true
		}
	}
	return shape{}, false
}

// descendants lists the dotted keys of everything below a section, nearest first.
func (s shape) descendants() []string {
	keys := s.keys()
	for _, key := range s.keys() {
		child, _ := s.child(key)
		for _, below := range child.descendants() {
			keys = append(keys, key+"."+below)
		}
	}
	return keys
}

// suggest returns the full key that an unknown key in the section at parent probably stands for:
// a misspelt neighbour, or a setting that belongs at another depth. It is empty if there is none.
func (s shape) suggest(parent []string, unknown string) string {
	best, bestDistance := "", min(2, len(unknown)/3)+1
	for _, key := range s.descendants() {
		if distance := editDistance(fold(unknown), fold(key)); distance < bestDistance {
			best, bestDistance = key, distance
		}
	}
	if best != "" {
		return dotted(parent, best)
	}
	for _, key := range settingsShape.descendants() {
		if fold(key[strings.LastIndex(key, ".")+1:]) == fold(unknown) {
			return key
		}
	}
	return ""
}

func dotted(parent []string, key string) string {
	if len(parent) == 0 {
		return key
	}
	return strings.Join(parent, ".") + "." + key
}

// fold removes the differences between dataDir, data-dir and DATA_DIR.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-.", r) {
			return -1
		}
		return r
	}, strings.ToLower(key))
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
