package config

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Value is one setting as a program gives it: text that can't be mistaken for YAML, a list or a map.
type Value struct {
	// Source says in errors where the value came from.
	Source string
	// Key is the setting's dotted name.
	Key   string
	Value any
}

func (l *layer) setAll(values []Value) error {
	for _, value := range values {
		var node yaml.Node
		if err := node.Encode(value.Value); err != nil {
			return fmt.Errorf("%s: %w", value.Source, err)
		}
		if err := l.set(value.Source, strings.Split(value.Key, "."), &node); err != nil {
			return err
		}
	}
	return nil
}
