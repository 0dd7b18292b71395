package setups

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Settings maps a dotted key to its value in YAML.
type Settings map[string]string

// With returns a copy in which changes hold.
func (s Settings) With(changes Settings) Settings {
	merged := Settings{}
	maps.Copy(merged, s)
	maps.Copy(merged, changes)
	return merged
}

// file nests the keys. A reload can change only what is in a file.
func (s Settings) file() []byte {
	var text []byte
	opened := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		path := strings.Split(key, ".")
		for depth, name := range path {
			if section := strings.Join(path[:depth+1], "."); !opened[section] {
				opened[section] = true
				text = fmt.Appendf(text, "%s%s: %s\n", strings.Repeat("  ", depth), name, s[section])
			}
		}
	}
	return text
}
