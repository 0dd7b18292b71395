package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

var builtIn = []plugin.Resource{
	{Plural: "events", KeyPrefix: "events/"},
	{Plural: "pods", KeyPrefix: "pods/"},
	{Group: "apps", Plural: "deployments", KeyPrefix: "deployments/"},
	{Group: "networking.k8s.io", Plural: "ingresses", KeyPrefix: "ingress/"},
}

func validate(c Config) error { return errors.Join(c.Validate(), c.ValidateResources(builtIn)) }

func load(t *testing.T, text string) Config {
	config := Defaults()
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		t.Fatal(err)
	}
	return config
}

func TestResourcesOverrideTheDefaults(t *testing.T) {
	config := load(t, `{"windowBytes": 5, "resources": {"deployments.apps": {"windowDuration": "1h"},
		"gateways.gateway.networking.k8s.io": {"windowBytes": 7}}}`)
	if err := validate(config); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]Policy{
		"pods": {true, 75 * time.Second, 5}, "events": {false, 75 * time.Second, 5},
		"deployments.apps": {true, time.Hour, 5}, "gateways.gateway.networking.k8s.io": {true, 75 * time.Second, 7},
	} {
		if got := config.For(name); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"windowDuration": "0s"}`:                     "windowDuration: must be positive",
		`{"resources": {"pods": {"windowBytes": -1}}}`: "resources.pods.windowBytes: must be positive",

		`{"resources": {"pods": {"cached": false, "windowBytes": 9}}}`: "resources.pods: an uncached resource " +
			"has no window",

		`{"resources": {"deployments": {}}}`:                             "write deployments.apps",
		`{"resources": {"events.events.k8s.io": {}}}`:                    "write events",
		`{"resources": {"pod": {}}}`:                                     `"pod" is no resource`,
		`{"resources": {"": {}}}`:                                        `"" is no resource`,
		`{"resources": {"ingress.networking.k8s.io": {"cached": true}}}`: "write ingresses.networking.k8s.io",
	} {
		if got := fmt.Sprint(validate(load(t, text))); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
