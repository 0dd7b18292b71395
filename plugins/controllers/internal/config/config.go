// Package config is the plugin's settings.
package config

import (
	"errors"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// Config is what the operator may set. README.md describes each key.
type Config struct {
	GarbageCollection      bool `json:"garbageCollection"`
	NamespaceDeletion      bool `json:"namespaceDeletion"`
	DefaultServiceAccount  bool `json:"defaultServiceAccount"`
	RootCA                 bool `json:"rootCA"`
	ClusterRoleAggregation bool `json:"clusterRoleAggregation"`
	VolumeProtection       bool `json:"volumeProtection"`

	LeaseDuration plugin.Duration `json:"leaseDuration"`
}

// Defaults returns the config that the operator's settings are laid over.
func Defaults() Config {
	return Config{
		GarbageCollection: true, NamespaceDeletion: true, DefaultServiceAccount: true,
		RootCA: true, ClusterRoleAggregation: true, VolumeProtection: true,
		LeaseDuration: plugin.Duration(15 * time.Second),
	}
}

// Validate names the first key that is wrong.
func (c Config) Validate() error {
	if d := time.Duration(c.LeaseDuration); d < time.Second || d > time.Hour || d%time.Second != 0 {
		return errors.New("leaseDuration: must be whole seconds between 1s and 1h, such as 15s")
	}
	return nil
}
