// Package config holds the cacher's settings.
package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// Config is plugins.cacher.config.
type Config struct {
	// WindowDuration and WindowBytes bound each resource's window of events.
	WindowDuration plugin.Duration `json:"windowDuration"`
	WindowBytes    int64           `json:"windowBytes"`
	// Resources is keyed by names such as "pods" and "deployments.apps".
	Resources map[string]Resource `json:"resources"`
}

// Resource is how one resource differs from the others. A nil field does not.
type Resource struct {
	Cached         *bool            `json:"cached"`
	WindowDuration *plugin.Duration `json:"windowDuration"`
	WindowBytes    *int64           `json:"windowBytes"`
}

// Defaults leaves Events uncached: they are many, and seldom read.
func Defaults() Config {
	return Config{
		WindowDuration: plugin.Duration(75 * time.Second),
		WindowBytes:    64 << 20,
		Resources:      map[string]Resource{"events": {Cached: new(false)}},
	}
}

// Policy is what holds for one resource.
type Policy struct {
	Cached   bool
	Duration time.Duration
	Bytes    int64
}

// For returns the named resource's policy.
func (c Config) For(name string) Policy {
	policy := Policy{Cached: true, Duration: time.Duration(c.WindowDuration), Bytes: c.WindowBytes}
	own := c.Resources[name]
	if own.Cached != nil {
		policy.Cached = *own.Cached
	}
	if own.WindowDuration != nil {
		policy.Duration = time.Duration(*own.WindowDuration)
	}
	if own.WindowBytes != nil {
		policy.Bytes = *own.WindowBytes
	}
	return policy
}

// Validate names the first key that is wrong.
func (c Config) Validate() error {
	if err := (Policy{Duration: time.Duration(c.WindowDuration), Bytes: c.WindowBytes}).validate(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(c.Resources)) {
		policy, own := c.For(name), c.Resources[name]
		if err := policy.validate(); err != nil {
			return fmt.Errorf("resources.%s.%w", name, err)
		}
		if !policy.Cached && (own.WindowDuration != nil || own.WindowBytes != nil) {
			return fmt.Errorf("resources.%s: an uncached resource has no window; set cached: true, or remove the sizes",
				name)
		}
	}
	return nil
}

func (p Policy) validate() error {
	switch {
	case p.Duration <= 0:
		return errors.New("windowDuration: must be positive; to keep nothing of a resource, set its cached to false")
	case p.Bytes <= 0:
		return errors.New("windowBytes: must be positive; to keep nothing of a resource, set its cached to false")
	}
	return nil
}
