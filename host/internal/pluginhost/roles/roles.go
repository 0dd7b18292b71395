// Package roles is the table of what the host uses plugins for, and turns the settings into the
// plugins to run. A plugin that has no role is a worker: it only runs hooks, loops and tasks.
package roles

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Role is one use of a plugin.
type Role struct {
	// Contract is what a plugin must serve to have the role.
	Contract string
	// Key, if set, is the entry under `plugins` that always has the role.
	Key string
	// list, if set, is the setting that gives the role to each entry which it names.
	list func(*config.Settings) []string
}

// The roles.
var (
	Storage   = Role{Contract: storage.Contract, Key: config.StoragePlugin}
	Cache     = Role{Contract: cache.Contract, Key: "cacher"}
	Allocator = Role{Contract: allocator.Contract, Key: "allocator"}
	// FlowControl has a Key too, so that a chain that omits the stage needs no other change.
	FlowControl = Role{
		Contract: flowcontrol.Contract, Key: "flowcontrol",
		list: func(settings *config.Settings) []string { return settings.Chain },
	}
	Delegate = Role{
		Contract: delegate.Contract,
		list:     func(settings *config.Settings) []string { return settings.Delegates },
	}

	all = []Role{Storage, Cache, Allocator, FlowControl, Delegate}
)

// Listed returns the enabled plugins that the role's setting names, in its order.
func (r Role) Listed(settings *config.Settings) []string {
	if r.list == nil {
		return nil
	}
	notAPlugin := func(name string) bool { return !settings.Plugins[name].Enabled }
	return slices.DeleteFunc(slices.Clone(r.list(settings)), notAPlugin)
}

// Plugins returns those that are enabled: storage first, and then the others by name.
func Plugins(settings *config.Settings) (supervisor.Set, error) {
	set := supervisor.Set{PluginDir: settings.PluginDir}
	if info, err := os.Stat(set.PluginDir); set.PluginDir != "" && (err != nil || !info.IsDir()) {
		return set, fmt.Errorf("pluginDir: %s is not a directory", set.PluginDir)
	}
	names := []string{Storage.Key}
	for _, name := range slices.Sorted(maps.Keys(settings.Plugins)) {
		if name != Storage.Key && settings.Plugins[name].Enabled {
			names = append(names, name)
		}
	}
	for _, name := range names {
		spec, err := Spec(settings, name)
		if err != nil {
			return set, err
		}
		set.Specs = append(set.Specs, spec)
	}
	return set, nil
}

// Spec describes the entry under `plugins` of that name. Its config is passed on unread.
func Spec(settings *config.Settings, name string) (spec supervisor.Spec, err error) {
	plugin := settings.Plugins[name]
	folder := plugin.Use
	if name != Storage.Key {
		folder = name + "." + plugin.Use // One program may run under several keys.
	}
	spec = supervisor.Spec{
		Name: name, Use: plugin.Use, SHA256: plugin.SHA256,
		DataDir: datadir.PluginFolder(settings.DataDir, folder),
	}
	for _, role := range all {
		if name == role.Key || slices.Contains(role.Listed(settings), name) {
			spec.Contracts = append(spec.Contracts, role.Contract)
		}
	}
	if spec.Config, err = json.Marshal(plugin.Config); err != nil {
		return spec, fmt.Errorf("plugins.%s.config: %w", name, err)
	}
	return spec, nil
}
