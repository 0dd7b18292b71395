// Package config holds the plugin's settings.
package config

import (
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// The values of Routing.
const (
	ClusterIP = "cluster-ip"
	Endpoints = "endpoints"
)

// Config is the plugin's `config`.
type Config struct {
	// Routing says whether a Service is reached at its cluster IP or at one of its endpoints.
	Routing string `json:"routing"`
	// ProbeInterval is the time between checks of an API that is available.
	ProbeInterval plugin.Duration `json:"probeInterval"`
}

// Defaults are kube-apiserver's.
func Defaults() Config {
	return Config{Routing: ClusterIP, ProbeInterval: plugin.Duration(30 * time.Second)}
}

// Validate names the first key that is wrong.
func (c Config) Validate() error {
	if c.Routing != ClusterIP && c.Routing != Endpoints {
		return fmt.Errorf("routing: %q is not known; use %s or %s", c.Routing, ClusterIP, Endpoints)
	}
	if interval := time.Duration(c.ProbeInterval); interval < time.Second {
		return fmt.Errorf("probeInterval: %s is too short; use 1s or more", interval)
	}
	return nil
}
