package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/v2"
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
	// Flags win over Sets.
	Flags []Flag
	// Values win over Flags.
	Values []Value
}

// Flag is a command-line flag that stands for one setting.
type Flag struct {
	// Name is the flag as typed, such as --data-dir.
	Name string
	// Key is the setting's dotted name.
	Key   string
	Value string
}

// Load merges and validates the layers. Relative paths are resolved against the folder of the
// file that holds them, and in every other layer against the working directory.
func Load(sources Sources) (*Settings, error) {
	layers, err := readLayers(sources)
	if err != nil {
		return nil, err
	}
	merged := koanf.New(".")
	origins := map[string]string{}
	for _, layer := range layers {
		dropReplacedPlugins(merged, layer)
		if err := merged.Load(confmap.Provider(layer.values, ""), nil); err != nil {
			return nil, fmt.Errorf("merging the settings: %w", err)
		}
		maps.Copy(origins, layer.origins)
	}

	var settings Settings
	if err := merged.Unmarshal("", &settings); err != nil {
		return nil, fmt.Errorf("reading the merged settings: %w", err)
	}
	for name, plugin := range settings.Plugins {
		plugin.Enabled = plugin.Enabled || !merged.Exists("plugins."+name+".enabled")
		if plugin.Config == nil {
			plugin.Config = map[string]any{}
		}
		settings.Plugins[name] = plugin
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
	base, err := documentLayer("the defaults", []byte(defaults), "")
	if err != nil {
		return nil, err
	}
	if err := base.setAll(sources.Defaults); err != nil {
		return nil, err
	}
	file := newLayer()
	if sources.File != "" {
		if file, err = fileLayer(sources.File); err != nil {
			return nil, err
		}
	}
	flags, err := flagLayer(sources.Sets, sources.Flags)
	if err != nil {
		return nil, err
	}
	if err := flags.setAll(sources.Values); err != nil {
		return nil, err
	}
	environment, err := environmentLayer(sources.Environment, []*layer{base, file, flags})
	if err != nil {
		return nil, err
	}
	return []*layer{base, file, environment, flags}, nil
}

// dropReplacedPlugins forgets the config of each plugin whose use the next layer changes: it was
// written for another program. A sha256 stays, so that a pin can't be shed by accident.
func dropReplacedPlugins(merged *koanf.Koanf, next *layer) {
	plugins, _ := next.values["plugins"].(map[string]any)
	for name := range plugins {
		use, set := next.lookUp([]string{"plugins", name})["use"]
		if below := merged.String("plugins." + name + ".use"); set && below != "" && below != use {
			merged.Delete("plugins." + name + ".config")
		}
	}
}
