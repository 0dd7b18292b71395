// Package config holds the plugin's settings.
package config

import (
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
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
	// FrontProxy is empty for a certificate that the plugin makes.
	FrontProxy frontproxy.Files `json:"frontProxy"`
}

// Identity reads the front-proxy certificate, or makes one in dir.
func (c Config) Identity(dir string) (*frontproxy.Identity, error) {
	if c.FrontProxy == (frontproxy.Files{}) {
		return frontproxy.Load(dir, time.Now)
	}
	return frontproxy.Given(c.FrontProxy, time.Now)
}

// Files lists the files that a reload must read again.
func (c Config) Files() []string { return []string{c.FrontProxy.CAFile} }

// Defaults are kube-apiserver's.
func Defaults() Config {
	return Config{Routing: ClusterIP, ProbeInterval: plugin.Duration(30 * time.Second)}
}

// Validate names the first key that is wrong.
func (c Config) Validate() error {
	if c.FrontProxy != (frontproxy.Files{}) {
		if _, err := frontproxy.Given(c.FrontProxy, time.Now); err != nil {
			return fmt.Errorf("frontProxy: %w", err)
		}
	}
	if c.Routing != ClusterIP && c.Routing != Endpoints {
		return fmt.Errorf("routing: %s is not known; use %s or %s", configdecode.Quote(c.Routing), ClusterIP, Endpoints)
	}
	if interval := time.Duration(c.ProbeInterval); interval < time.Second {
		return fmt.Errorf("probeInterval: %s is too short; use 1s or more", interval)
	}
	return nil
}
