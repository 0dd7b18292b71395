// Package config holds the plugin's settings and their checks.
package config

import (
	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
)

// Config is the plugin's `config` setting. README.md describes each key.
type Config struct {
	CompactionInterval plugin.Duration `json:"compactionInterval"`
	QuotaBytes         int64           `json:"quotaBytes"`
}

// Defaults returns the config that the operator's is laid over.
func Defaults() Config { return Config{CompactionInterval: sqlstore.DefaultCompactionInterval} }

// Validate checks the config.
func (c Config) Validate() error {
	if c.QuotaBytes != 0 {
		if err := quota.Check(c.QuotaBytes); err != nil {
			return err
		}
	}
	return sqlstore.CheckCompactionInterval(c.CompactionInterval)
}
