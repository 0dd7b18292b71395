package config

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	variablePrefix = "BULKHEAD_"
	levelSeparator = "__"
)

// serviceLink matches the variables that a kubelet gives every Pod when a Service's name starts
// with "bulkhead". They are not meant as settings.
var serviceLink = regexp.MustCompile(`^BULKHEAD(_[A-Z0-9]+)*_(SERVICE_HOST|SERVICE_PORT(_[A-Z0-9]+)*|PORT(_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?)?)$`)

// environmentLayer reads BULKHEAD_* variables. The other layers lend their spelling to the keys
// that Settings does not fix: plugin names, and keys inside a plugin's config.
func environmentLayer(environment []string, others []*layer) (*layer, error) {
	l := newLayer()
	others = append(slices.Clip(others), l)
	setBy := map[string]string{}
	// Sorted by name, so that a variable for a whole section comes before those for its keys.
	variables := map[string]string{}
	for _, variable := range environment {
		if name, text, _ := strings.Cut(variable, "="); strings.HasPrefix(name, variablePrefix) && !serviceLink.MatchString(name) {
			variables[name] = text
		}
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		key, err := keyOfVariable(name, others)
		if err != nil {
			return nil, err
		}
		setting := strings.Join(key, ".")
		if other, taken := setBy[setting]; taken {
			return nil, fmt.Errorf("%s and %s both set %s; unset one", other, name, setting)
		}
		setBy[setting] = name

		value, err := valueOfVariable(variables[name], kindOf(key))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if err := l.set(name, key, value); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// valueOfVariable keeps text away from the YAML parser, which would cut a password at " #".
func valueOfVariable(text string, kind reflect.Kind) (*yaml.Node, error) {
	switch {
	case kind == reflect.String:
		return literal(text), nil
	case kind == reflect.Interface && strings.IndexAny(text, `[{"'`) != 0:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: text}, nil
	default:
		return parseDocument([]byte(text))
	}
}

func keyOfVariable(variable string, others []*layer) ([]string, error) {
	var key []string
	at := settingsShape
	for word := range strings.SplitSeq(strings.TrimPrefix(variable, variablePrefix), levelSeparator) {
		name := spell(word, at, key, others)
		child, known := at.child(name)
		if !known {
			advice := "unset it, or see the settings in config.yaml"
			if suggestion := at.suggest(key, word); suggestion != "" {
				advice = "did you mean " + variableOfKey(suggestion) + "?"
			}
			return nil, fmt.Errorf("environment variable %s: unknown setting %q; %s", variable, dotted(key, name), advice)
		}
		at, key = child, append(key, name)
	}
	return key, nil
}

// spell returns the key that one level of a variable's name stands for.
func spell(word string, at shape, parent []string, others []*layer) string {
	candidates := at.keys()
	for _, other := range others {
		candidates = append(candidates, slices.Sorted(maps.Keys(other.lookUp(parent)))...)
	}
	for _, candidate := range candidates {
		if fold(candidate) == fold(word) {
			return candidate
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
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(wordStart.ReplaceAllString(key, "_$0"), ".", levelSeparator))
}
