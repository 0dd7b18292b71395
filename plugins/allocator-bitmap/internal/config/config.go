// Package config is the plugin's settings.
package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// Config is what the operator may set. README.md describes each key.
type Config struct {
	ServiceCIDRs   []string        `json:"serviceCIDRs"`
	NodePorts      string          `json:"nodePorts"`
	RepairInterval plugin.Duration `json:"repairInterval"`
}

// Defaults returns the config that the operator's settings are laid over.
func Defaults() Config {
	return Config{
		ServiceCIDRs: []string{"10.96.0.0/16"}, NodePorts: "30000-32767",
		RepairInterval: plugin.Duration(3 * time.Minute),
	}
}

// Validate names the first key that is wrong.
func (c Config) Validate() error {
	if c.RepairInterval <= 0 {
		return errors.New("repairInterval: must be positive, such as 3m")
	}
	_, err := c.Spaces()
	return err
}

// Spaces returns the cluster IP ranges, the primary first, and then the node ports.
func (c Config) Spaces() ([]bitmap.Space, error) {
	if len(c.ServiceCIDRs) == 0 || len(c.ServiceCIDRs) > 2 {
		return nil, errors.New("serviceCIDRs: list one CIDR, or one for each IP family")
	}
	var spaces []bitmap.Space
	for i, text := range c.ServiceCIDRs {
		space, err := bitmap.ParseCIDR(text)
		if err != nil {
			return nil, fmt.Errorf("serviceCIDRs[%d]: %w", i, err)
		}
		if i > 0 && space.Name == spaces[0].Name {
			return nil, fmt.Errorf("serviceCIDRs: both are %s; a second CIDR must be of the other family", space.Name)
		}
		spaces = append(spaces, space)
	}
	ports, err := bitmap.ParsePorts(c.NodePorts)
	if err != nil {
		return nil, fmt.Errorf("nodePorts: %w", err)
	}
	return append(spaces, ports), nil
}
