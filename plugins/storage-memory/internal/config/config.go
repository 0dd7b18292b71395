// Package config holds the plugin's settings and their checks.
package config

import (
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// Config is the plugin's `config` setting. README.md describes each key.
type Config struct {
	CompactionInterval plugin.Duration `json:"compactionInterval"`
}

// Defaults returns the config that the operator's is laid over.
func Defaults() Config { return Config{CompactionInterval: plugin.Duration(5 * time.Minute)} }

// Validate checks the config.
func (c Config) Validate() error {
	if c.CompactionInterval < 0 {
		return fmt.Errorf("compactionInterval is %s: make it positive, or 0 to turn compaction off",
			c.CompactionInterval)
	}
	return nil
}
