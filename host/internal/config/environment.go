package config

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

const (
	variablePrefix = "BULKHEAD_"
	levelSeparator = "__"
)

// serviceLink matches the variables that a kubelet gives every Pod when a Service's name starts
// with "bulkhead". They are not meant as settings.
var serviceLink = regexp.MustCompile(
	`^BULKHEAD(_[A-Z0-9]+)*_(SERVICE_HOST|SERVICE_PORT(_[A-Z0-9]+)*|PORT(_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?)?)$`)

// addVariables reads BULKHEAD_* variables. The other layers lend their spelling to the keys that
// Settings does not fix: plugin names, and keys inside a plugin's config.
func (l *layer) addVariables(environment []string, others ...*layer) error {
	variables, setBy := map[string]string{}, map[string]string{}
	for _, variable := range environment {
		name, text, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, variablePrefix) && !serviceLink.MatchString(name) {
			variables[name] = text
		}
	}
	// Sorted by name, so that a variable for a whole section comes before those for its keys.
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if shown := configdecode.ShowKey(name); shown != name {
			return fmt.Errorf("environment variable %s: its name runs on into its value; write NAME=VALUE", shown)
		}
		key, at, err := keyOfVariable(name, append(others, l))
		if err != nil {
			return err
		}
		dotted := strings.Join(key, ".")
		if other, taken := setBy[dotted]; taken {
			return fmt.Errorf("%s and %s both set %s; unset one", other, name, dotted)
		}
		setBy[dotted] = name

		// Text is kept away from the YAML parser, which would cut a password at " #".
		switch text, kind := variables[name], at.Type.Kind(); {
		case kind == reflect.String:
			err = l.set(name, key, literal(text))
		case kind == reflect.Interface && strings.IndexAny(text, `[{"'`) != 0:
			err = l.set(name, key, &yaml.Node{Kind: yaml.ScalarNode, Value: text})
		default:
			err = l.setYAML(name, key, text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func keyOfVariable(variable string, others []*layer) (key []string, at setting, err error) {
	at = allSettings
	for word := range strings.SplitSeq(strings.TrimPrefix(variable, variablePrefix), levelSeparator) {
		child, known := at.child(keyOfWord(word, at, key, others))
		if !known {
			parent, advice := strings.Join(key, "."), "unset it, or see docs/reference/settings.md"
			if suggestion := suggest(at.Type, parent, word); suggestion != "" {
				advice = "did you mean " + variableOfKey(suggestion) + "?"
			}
			unknown := configdecode.Join(parent, child.Key)
			return nil, at, fmt.Errorf("environment variable %s: unknown setting %q; %s", variable, unknown, advice)
		}
		at, key = child, append(key, child.Key)
	}
	return key, at, nil
}

// keyOfWord returns the key that one level of a variable's name stands for.
func keyOfWord(word string, at setting, parent []string, others []*layer) string {
	for _, other := range others {
		for _, candidate := range slices.Sorted(maps.Keys(other.lookUp(parent...))) {
			if fold(candidate) == fold(word) {
				return candidate
			}
		}
	}
	switch {
	case at.Type == reflect.TypeFor[map[string]Plugin]():
		return strings.ReplaceAll(strings.ToLower(word), "_", "-")
	case word != strings.ToUpper(word):
		return word
	}
	parts := strings.Split(strings.ToLower(word), "_")
	for i, part := range parts[1:] {
		if part != "" {
			parts[i+1] = strings.ToUpper(part[:1]) + part[1:]
		}
	}
	return strings.Join(parts, "")
}

var wordStart = regexp.MustCompile(`[A-Z][a-z]|[A-Z]+$|CA`)

func variableOfKey(key string) string {
	words := wordStart.ReplaceAllString(key, "_$0")
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(words, ".", levelSeparator))
}
