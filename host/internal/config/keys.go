package config

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

// setting is what may be written at one place in the settings: a single value, or a section.
type setting configdecode.Field

var allSettings = settingOf("", reflect.TypeFor[Settings]())

func settingOf(key string, t reflect.Type) setting {
	return setting{Key: key, StructField: reflect.StructField{Type: t}}
}

// child returns the setting that a written key stands for. If there is none, it returns one that takes anything.
func (s setting) child(written string) (_ setting, known bool) {
	if s.Type.Kind() == reflect.Map {
		return settingOf(written, s.Type.Elem()), true
	}
	if field, known := configdecode.Find(s.Type, written); known {
		return setting(field), true
	}
	return settingOf(written, reflect.TypeFor[any]()), s.Type.Kind() == reflect.Interface
}

// descendants lists every setting below a section, nearest first, each with its dotted key from there.
func descendants(section reflect.Type) []configdecode.Field {
	fields := configdecode.Fields(section)
	for _, field := range configdecode.Fields(section) {
		for _, below := range descendants(field.Type) {
			below.Key = field.Key + "." + below.Key
			fields = append(fields, below)
		}
	}
	return fields
}

// advise says what to do about an unknown key in the section at parent.
func advise(section reflect.Type, parent, unknown string) string {
	switch suggestion := suggest(section, parent, unknown); suggestion {
	case "":
		var keys []string
		for _, field := range configdecode.Fields(section) {
			keys = append(keys, field.Key)
		}
		return "the settings here are " + strings.Join(keys, ", ")
	case configdecode.Join(parent, unknown):
		return "write it as nested keys, one level for each dot"
	default:
		return fmt.Sprintf("did you mean %q?", suggestion)
	}
}

// suggest returns the full key that an unknown key in the section at parent probably stands for:
// a misspelt neighbour, or a setting that belongs at another depth. It is empty if there is none.
func suggest(section reflect.Type, parent, unknown string) string {
	best, bestDistance := "", min(2, len(unknown)/3)+1
	for _, field := range descendants(section) {
		if distance := editDistance(fold(unknown), fold(field.Key)); distance < bestDistance {
			best, bestDistance = field.Key, distance
		}
	}
	if best != "" {
		return configdecode.Join(parent, best)
	}
	for _, field := range descendants(allSettings.Type) {
		if fold(field.Key[strings.LastIndex(field.Key, ".")+1:]) == fold(unknown) {
			return field.Key
		}
	}
	return ""
}

var separators = strings.NewReplacer("_", "", "-", "", ".", "")

// fold removes the differences between dataDir, data-dir and DATA_DIR.
func fold(key string) string { return separators.Replace(strings.ToLower(key)) }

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
