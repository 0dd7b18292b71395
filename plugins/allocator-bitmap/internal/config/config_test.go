package config

import (
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	cidrs := func(list ...string) func(*Config) { return func(c *Config) { c.ServiceCIDRs = list } }
	ports := func(text string) func(*Config) { return func(c *Config) { c.NodePorts = text } }
	for want, change := range map[string]func(*Config){
		"":                                 cidrs("fd00::/64", " 10.0.0.0/30"),
		"serviceCIDRs: list one":           cidrs(),
		"serviceCIDRs: both are IPv4":      cidrs("10.0.0.0/24", "10.1.0.0/24"),
		`serviceCIDRs[1]: "x" is not`:      cidrs("10.0.0.0/24", "x"),
		"write 10.0.0.0/24":                cidrs("10.0.0.1/24"),
		"the longest prefix is /30":        cidrs("10.0.0.0/31"),
		"the shortest prefix is /64":       cidrs("fd00::/48"),
		`nodePorts: "2-1" is not`:          ports("2-1"),
		`nodePorts: "1-65536" is not`:      ports("1-65536"),
		"repairInterval: must be positive": func(c *Config) { c.RepairInterval = 0 },
	} {
		config := Defaults()
		change(&config)
		err := config.Validate()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", config, err, want)
		}
	}
}
