package server

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
)

// roles holds the keys under plugins that the host looks for, each with the contract it calls.
var roles = map[string]string{
	config.StoragePlugin: "storage",
	defaultFlowPlugin:    "flowcontrol",
	cachePlugin:          "cache",
	"allocator":          "allocator",
}

// contractsOf lists the contracts through which the host will call a plugin.
func contractsOf(settings *config.Settings, name string) []string {
	var contracts []string
	if contract, found := roles[name]; found {
		contracts = append(contracts, contract)
	}
	if slices.Contains(settings.Chain, name) {
		contracts = append(contracts, "flowcontrol")
	}
	if slices.Contains(settings.Delegates, name) {
		contracts = append(contracts, "delegate")
	}
	return slices.Compact(contracts)
}

// enabledPlugins lists storage first, and then the others by name.
func enabledPlugins(settings *config.Settings) []string {
	names := []string{config.StoragePlugin}
	for _, name := range slices.Sorted(maps.Keys(settings.Plugins)) {
		if name != config.StoragePlugin && settings.Plugins[name].Enabled {
			names = append(names, name)
		}
	}
	return names
}

// pluginSpecs is in the order of enabledPlugins.
func pluginSpecs(settings *config.Settings) ([]supervisor.Spec, error) {
	var specs []supervisor.Spec
	for _, name := range enabledPlugins(settings) {
		plugin := settings.Plugins[name]
		encoded, err := json.Marshal(plugin.Config)
		if err != nil {
			return nil, fmt.Errorf("plugins.%s.config: %w", name, err)
		}
		folder := plugin.Use
		if name != config.StoragePlugin {
			folder = name + "." + plugin.Use // One program may run under several keys.
		}
		contracts := contractsOf(settings, name)
		specs = append(specs, supervisor.Spec{
			Name:      name,
			Use:       plugin.Use,
			SHA256:    plugin.SHA256,
			Config:    encoded,
			Contracts: contracts,
			Worker:    len(contracts) == 0,
			DataDir:   datadir.PluginFolder(settings.DataDir, folder),
		})
	}
	return specs, nil
}

// identifiedSpecs gives each of pluginSpecs its identity on the internal socket.
func (h *host) identifiedSpecs(settings *config.Settings) ([]supervisor.Spec, error) {
	specs, err := pluginSpecs(settings)
	for i := range specs {
		who := identity.Plugin(specs[i].Name)
		specs[i].APIUser, specs[i].APIToken = who.GetName(), h.tokens.Issue(who)
	}
	return specs, err
}

// startPlugins starts storage, which the others may need in order to start, and then all of those.
func (h *host) startPlugins(ctx context.Context) error {
	specs, err := h.identifiedSpecs(h.settings)
	if err != nil {
		return err
	}
	if err := h.plugins.Start(ctx, specs[0]); err != nil {
		return err
	}
	if err := h.checkStore(ctx); err != nil {
		return err
	}
	others, ctx := errgroup.WithContext(ctx)
	for _, spec := range specs[1:] {
		others.Go(func() error { return h.plugins.Start(ctx, spec) })
	}
	return others.Wait()
}
