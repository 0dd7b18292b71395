package pluginruntime

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

type login struct {
	User     string `json:"user"`
	Password string `json:"password,omitempty"`
}

type limits struct {
	Small uint8 `json:"small"`
}

type sampleConfig struct {
	limits
	Every  plugin.Duration  `json:"every"`
	On     bool             `json:"on"`
	Hosts  []string         `json:"hosts"`
	Login  *login           `json:"login"`
	Realms map[string]login `json:"realms"`
	Hidden string           `json:"-"`
}

func sampleDefaults() sampleConfig {
	return sampleConfig{
		Every: plugin.Duration(time.Second), On: true, Hosts: []string{"a", "b"},
		Login: &login{User: "root"}, Realms: map[string]login{"x": {User: "u"}},
	}
}

func TestDecodeConfigOverlaysDefaults(t *testing.T) {
	defaults := sampleDefaults()
	for encoded, want := range map[string]sampleConfig{
		"":                            sampleDefaults(),
		`{"LOG_IN":{"User":"root"}}`:  sampleDefaults(),
		"null":                        sampleDefaults(),
		`{"hosts": null, "login":{}}`: sampleDefaults(),
		`{"small":7, "every":"5m", "on":false, "hosts":[ "c" ], "login":{"password":"p"}, "realms":{"x":{"password":"q"},"y":{}}}`: {
			limits: limits{Small: 7}, Every: plugin.Duration(5 * time.Minute), Hosts: []string{"c"},
			Login: &login{"root", "p"}, Realms: map[string]login{"x": {"u", "q"}, "y": {}},
		},
	} {
		if got, err := DecodeConfig(defaults, []byte(encoded)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v, want %+v", encoded, got, err, want)
		}
	}
	if !reflect.DeepEqual(defaults, sampleDefaults()) {
		t.Errorf("the defaults became %+v", defaults)
	}
}

func TestDecodeConfigNamesTheKey(t *testing.T) {
	for encoded, want := range map[string]string{
		`[]`:                           "must be a map, not a list",
		`{"On":true,"on":true}`:        `"On" and "on" both set on: keep one`,
		`{"off":true}`:                 `unknown key "off": the keys here are every, hosts, login, on, realms, small`,
		`{"realms":{"x":{"usr":"u"}}}`: `unknown key "realms.x.usr": the keys here are password, user`,
		`{"login":{"password":12345}}`: "login.password: must be a string, not a number",
		`{"on":"yes"}`:                 "on: must be true or false, not a string",
		`{"hosts":"a"}`:                "hosts: must be a list, not a string",
		`{"hosts":["a",{}]}`:           "hosts[1]: must be a string, not a map",
		`{"small":256}`:                "small: must be a whole number within the setting's range",
		`{"small":1.5}`:                "small: must be a whole number within the setting's range",
		`{"every":300}`:                `every: "300" is not a duration: write a number and a unit, such as 30s or 5m`,
		`{"every":[]}`:                 "every: must be a string, not a list",
	} {
		if _, err := DecodeConfig(sampleDefaults(), []byte(encoded)); fmt.Sprint(err) != want {
			t.Errorf("%s: got %q, want %q", encoded, err, want)
		}
	}
}

func FuzzDecodeConfigKeepsItsDefaultsAndItsMeaning(f *testing.F) {
	f.Add([]byte(`{"small":7, "every":"5m", "on":false, "hosts":[ "c", null ], "LOG_IN":{"password":"p"}, "realms":{"x":{"password":"q"},"y":{}}}`))
	f.Add([]byte(`{"every":1, "login":[], "-":"x"}`))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		defaults := sampleDefaults()
		config, err := DecodeConfig(defaults, encoded)
		if !reflect.DeepEqual(defaults, sampleDefaults()) {
			t.Fatalf("the defaults became %+v", defaults)
		}
		if err != nil {
			return
		}
		written, err := json.Marshal(config)
		if again, againErr := DecodeConfig(defaults, written); err != nil || againErr != nil || !reflect.DeepEqual(again, config) {
			t.Errorf("%+v came back as %+v (%v, %v)", config, again, err, againErr)
		}
	})
}
