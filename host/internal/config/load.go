package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

// Sources is where the layers above the defaults come from.
type Sources struct {
	// Defaults take the place of built-in ones.
	Defaults []Value
	// File is the path of a YAML file, or empty.
	File string
	// Environment holds NAME=VALUE pairs, as os.Environ returns them.
	Environment []string
	// Sets holds the KEY=YAML arguments of --set. Later ones win.
	Sets []string
	// Flags holds what other flags set. They win over Sets.
	Flags []Value
}

// Value is one setting as a program gives it: text that can't be mistaken for YAML, a list or a map.
type Value struct {
	// Source says in errors where the value came from, such as --data-dir.
	Source string
	// Key is the setting's dotted name.
	Key   string
	Value any
}

// Load merges and validates the layers. Relative paths are resolved against the folder of the file that
// holds them, and in every other layer against the working directory. Chain and Delegates leave out the
// plugins that are disabled. A plugin's Config holds only values that JSON can carry.
func Load(sources Sources) (*Settings, error) {
	layers, err := readLayers(sources)
	if err != nil {
		return nil, err
	}
	var values []map[string]any
	origins := map[string]string{}
	for _, layer := range layers {
		values = append(values, layer.values)
		maps.Copy(origins, layer.origins)
	}
	settings, err := configdecode.Decode(Settings{}, values...)
	if err != nil {
		return nil, fmt.Errorf("reading the merged settings: %w", err)
	}
	if err := validate(&settings, origins); err != nil {
		return nil, err
	}

	disabled := func(name string) bool {
		plugin, found := settings.Plugins[name]
		return found && !plugin.Enabled
	}
	settings.Chain = slices.DeleteFunc(settings.Chain, disabled)
	settings.Delegates = slices.DeleteFunc(settings.Delegates, disabled)
	return &settings, nil
}

// readLayers returns the layers, lowest first.
func readLayers(sources Sources) ([]*layer, error) {
	const theDefaults = "the defaults"
	tags, base, file, variables, flags := newLayer(), newLayer(), newLayer(), newLayer(), newLayer()
	err := errors.Join(
		tags.setYAML(theDefaults, nil, defaultsOf(allSettings.Type)),
		base.setYAML(theDefaults, nil, defaultParts),
		base.setValues(sources.Defaults),
	)
	if err == nil && sources.File != "" {
		err = file.addFile(sources.File)
	}
	if err == nil {
		err = flags.addFlags(sources)
	}
	if err == nil {
		err = variables.addVariables(sources.Environment, tags, base, file, flags)
	}
	if err != nil {
		return nil, err
	}
	layers, entry := []*layer{base, file, variables, flags}, defaultsOf(reflect.TypeFor[Plugin]())
	for name := range dropReplacedConfigs(layers) {
		err = errors.Join(err, tags.setYAML(theDefaults, []string{"plugins", name}, entry))
	}
	return slices.Insert(layers, 0, tags), err
}

// defaultsOf returns in YAML the defaults that a section's tags hold. For any other type it is null, and so empty.
func defaultsOf(section reflect.Type) string {
	if section.Kind() != reflect.Struct {
		return "null"
	}
	var pairs []string
	for _, field := range configdecode.Fields(section) {
		pairs = append(pairs, field.Key+": "+cmp.Or(field.Tag.Get("default"), defaultsOf(field.Type)))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

func (l *layer) addFlags(sources Sources) error {
	for _, set := range sources.Sets {
		name, text, found := strings.Cut(set, "=")
		name = strings.TrimSpace(name)
		source := "--set " + configdecode.ShowKey(name)
		if !found || name == "" || strings.Contains(name, "://") {
			return fmt.Errorf("%s: want KEY=YAML, as in --set log.level=debug", source)
		}
		if err := l.setYAML(source, strings.Split(name, "."), text); err != nil {
			return err
		}
	}
	return l.setValues(sources.Flags)
}

// dropReplacedConfigs forgets a plugin's config in the layers below one that changes its use: it was
// written for another program. A sha256 stays, so that a pin can't be shed by accident. It returns the
// use of every plugin that a layer names.
func dropReplacedConfigs(layers []*layer) map[string]string {
	uses := map[string]string{}
	for i, layer := range layers {
		for name := range layer.lookUp("plugins") {
			use, set := layer.lookUp("plugins", name)["use"].(string)
			if !set {
				use = uses[name]
			}
			if uses[name] != "" && uses[name] != use {
				for _, below := range layers[:i] {
					delete(below.lookUp("plugins", name), "config")
				}
			}
			uses[name] = use
		}
	}
	return uses
}
