package server

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// pluginDelegates lists the delegates that are not the host's own.
func pluginDelegates(settings *config.Settings) []string {
	return slices.DeleteFunc(slices.Clone(settings.Delegates), func(name string) bool { return delegates[name] != nil })
}

func checkDelegates(settings *config.Settings) error {
	for _, name := range pluginDelegates(settings) {
		if _, found := settings.Plugins[name]; !found {
			return fmt.Errorf("delegates: unknown delegate %q; the known ones are: %s, and the keys under plugins",
				name, strings.Join(slices.Sorted(maps.Keys(delegates)), ", "))
		}
	}
	if !slices.Contains(settings.Delegates, builtinDelegate) {
		return fmt.Errorf("delegates: %s is missing; authorization and admission read their objects from it", builtinDelegate)
	}
	return nil
}

// followDelegates has the host take routes from the plugins that a generation names, and no others.
func (h *host) followDelegates(g *generation) {
	tasks := h.api.delegates.Use(pluginDelegates(g.settings), g.keys.ClientCABundle())
	_ = h.tasks.Set("delegate routes", tasks) // Each hook is named after its own plugin.
}
