package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// eventsGroup serves the core group's Events, and so has no place in the host's table.
const eventsGroup = "events.k8s.io"

// ValidateResources names the first key of Resources under which nothing can be stored.
func (c Config) ValidateResources(builtIn []plugin.Resource) error {
	for _, name := range slices.Sorted(maps.Keys(c.Resources)) {
		if err := checkName(name, builtIn); err != nil {
			return fmt.Errorf("resources.%s: %w", name, err)
		}
	}
	return nil
}

func checkName(name string, builtIn []plugin.Resource) error {
	plural, group, _ := strings.Cut(name, ".")
	custom := plural != "" && strings.Contains(group, ".") && group != eventsGroup &&
		name == strings.ToLower(name) && !strings.ContainsAny(name, "/ ")
	meant := ""
	for _, resource := range builtIn {
		proper := stored.Name(resource.Group, resource.Plural)
		if proper == name {
			return nil
		}
		if resource.Plural == plural || resource.KeyPrefix == plural+"/" {
			meant = proper
		}
		custom = custom && resource.Group != group
	}
	switch {
	case custom:
		return nil
	case meant != "":
		return fmt.Errorf("no resource is stored under that name; write %s", meant)
	}
	return fmt.Errorf("%q is no resource; write the lower-case plural and its group, "+
		"as in pods, deployments.apps or widgets.example.com", name)
}
