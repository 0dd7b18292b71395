package configdecode_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/bulkhead-project/bulkhead/sdk/configdecode"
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

func TestDecodeJSONOverlaysDefaults(t *testing.T) {
	defaults := sampleDefaults()
	for encoded, want := range map[string]sampleConfig{
		"":                            sampleDefaults(),
		`{"LOG_IN":{"User":"root"}}`:  sampleDefaults(),
		"null":                        sampleDefaults(),
		`{"hosts": null, "login":{}}`: sampleDefaults(),
		`{"small":7, "every":"5m", "on":false, "hosts":[ "c" ], "login":{"password":"p"},
		  "realms":{"x":{"password":"q"},"y":{}}}`: {
			limits: limits{Small: 7}, Every: plugin.Duration(5 * time.Minute), Hosts: []string{"c"},
			Login: &login{"root", "p"}, Realms: map[string]login{"x": {"u", "q"}, "y": {}},
		},
	} {
		if got, err := DecodeJSON(defaults, []byte(encoded)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v, want %+v", encoded, got, err, want)
		}
	}
	if !reflect.DeepEqual(defaults, sampleDefaults()) {
		t.Errorf("the defaults became %+v", defaults)
	}
}

func TestDecodeJSONNamesTheKey(t *testing.T) {
	const durationAdvice = "write a number and a unit, such as 30s or 5m"
	const stray = "an unknown key has no value or is no name, and is not shown since it may be part of a secret: " +
		"put a value that has a comma in quotes; the keys here are password, user"
	for encoded, want := range map[string]string{
		`[]`:                              "must be a map, not a list",
		`{"On":true,"on":true}`:           `"On" and "on" both set on: keep one`,
		`{"off":true}`:                    `unknown key "off": the keys here are every, hosts, login, on, realms, small`,
		`{"realms":{"x":{"usr":"u"}}}`:    `unknown key "realms.x.usr": the keys here are password, user`,
		`{"login":{"password":12345}}`:    "login.password: must be a string, not a number",
		`{"on":"yes"}`:                    "on: must be true or false, not a string",
		`{"hosts":"a"}`:                   "hosts: must be a list, not a string",
		`{"hosts":["a",{}]}`:              "hosts[1]: must be a string, not a map",
		`{"small":256}`:                   "small: must be a whole number within the setting's range",
		`{"small":1.5}`:                   "small: must be a whole number within the setting's range",
		`{"every":300}`:                   `every: "300" is not a duration: ` + durationAdvice,
		`{"every":[]}`:                    "every: must be a string, not a list",
		`{"-":"x"}`:                       `unknown key "-": the keys here are every, hosts, login, on, realms, small`,
		`{"login":"secret"}`:              "login: must be a map, not a string",
		`{"realms":{"b":1,"a":true}}`:     "realms.a: must be a map, not a boolean",
		`{"every":"5s password:secret"}`:  `every: "5s password:..." (the rest may be a secret) is not a duration: ` + durationAdvice,
		`{"login":{"password:secret":1}}`: "login: the key password runs on into its value: write a colon and a space between them",
		`{"login":{"secret":null}}`:       "login: " + stray,
		`{"login":{"secret@host":1}}`:     "login: " + stray,
		`{"realms":{"dsn:secret":1}}`:     "realms.dsn:...: must be a map, not a number",
		`{"login":secret}`:                "is not valid JSON",
	} {
		if _, err := DecodeJSON(sampleDefaults(), []byte(encoded)); fmt.Sprint(err) != want {
			t.Errorf("%s: got %q, want %q", encoded, err, want)
		}
	}
}

func TestCaseAndUnderscoresDoNotMatterInAKey(t *testing.T) {
	type config struct {
		ServiceCIDRs []string       `json:"serviceCIDRs"`
		Sizes        map[string]int `json:"sizes"`
	}
	for _, key := range []string{"serviceCIDRs", "ServiceCIDRs", "servicecidrs", "service_cidrs", "SERVICE_CIDRS"} {
		got, err := DecodeJSON(config{}, fmt.Appendf(nil, `{%q: ["a"], "Sizes": {"A_b": 1, "ab": 2}}`, key))
		want := config{[]string{"a"}, map[string]int{"A_b": 1, "ab": 2}}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v, want %+v", key, got, err, want)
		}
	}
	if _, err := DecodeJSON(config{}, []byte(`{"service-cidrs": []}`)); err == nil {
		t.Error("a key with a dash is accepted")
	}
}

// Named is exported, since a field that embeds it must be.
type Named struct {
	Small int `json:"small"`
}

// These are the types on which mapstructure and encoding/json disagree.
func TestFieldsAreReadAsJSONReadsThem(t *testing.T) {
	type config struct {
		limits
		Named    `json:"named"`
		Small    string `json:"small"`
		Untagged float64
		Large    int64           `json:"large"`
		Key      []byte          `json:"key"`
		Address  net.IP          `json:"address"`
		At       *time.Time      `json:"at"`
		Raw      json.RawMessage `json:"raw"`
		Ports    map[int]string  `json:"ports"`
		Pair     [2]int          `json:"pair"`
		Logins   []*login        `json:"logins"`
		Free     map[string]any  `json:"free"`
	}
	encoded := []byte(`{"named":{"small":1}, "small":"s", "untagged":0.5, "large":9223372036854775807, "key":"AQI=",
		"address":"127.0.0.1", "at":"2020-01-02T03:04:05Z", "raw":{"a":[1]}, "ports":{"80":"http"}, "pair":[1,2],
		"logins":[{"user":"u"},null], "free":{"a":1,"b":{"c":[2]},"d":null}}`)
	var want config
	if err := json.Unmarshal(encoded, &want); err != nil {
		t.Fatal(err)
	}
	if got, err := DecodeJSON(config{}, encoded); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
	const wantErr = "logins[1].user: must be a string, not a number"
	if _, err := DecodeJSON(config{}, []byte(`{"logins":[{},{"user":1}]}`)); fmt.Sprint(err) != wantErr {
		t.Errorf("got %q, want %q", err, wantErr)
	}
}

func TestLayersMergeInOrder(t *testing.T) {
	type object = map[string]any
	type config struct {
		Hosts []string `json:"hosts"`
		Free  object   `json:"free"`
	}
	lower := object{"hosts": []any{"a", "b"}, "free": object{"a.b": object{"c": 1, "d": 1}}}
	upper := object{"hosts": []any{"c"}, "free": object{"a.b": object{"d": int64(math.MaxInt64)}}}
	got, err := Decode(config{Free: object{"e": true}}, lower, upper)
	want := config{[]string{"c"}, object{"a.b": object{"c": 1, "d": int64(math.MaxInt64)}, "e": true}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
	if free := fmt.Sprint(lower["free"]); free != "map[a.b:map[c:1 d:1]]" {
		t.Errorf("the lower layer became %s", free)
	}
}

func FuzzDecodeJSONKeepsItsDefaultsAndItsMeaning(f *testing.F) {
	f.Add([]byte(`{"small":7, "every":"5m", "on":false, "hosts":[ "c", null ], "LOG_IN":{"password":"p"},
		"realms":{"x":{"password":"q"},"y":{}}}`))
	f.Add([]byte(`{"every":1, "login":[], "-":"x"}`))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		defaults := sampleDefaults()
		config, err := DecodeJSON(defaults, encoded)
		if !reflect.DeepEqual(defaults, sampleDefaults()) {
			t.Fatalf("the defaults became %+v", defaults)
		}
		if err != nil {
			return
		}
		written, err := json.Marshal(config)
		again, againErr := DecodeJSON(defaults, written)
		if err != nil || againErr != nil || !reflect.DeepEqual(again, config) {
			t.Errorf("%+v came back as %+v (%v, %v)", config, again, err, againErr)
		}
	})
}

func TestQuoteShowsOrdinaryValuesAndNoCredentials(t *testing.T) {
	for _, ordinary := range []string{"", "5 minutes", "[::1]:6443", ":70000", "https://a.example:443/path", "../sh"} {
		if got := Quote(ordinary); got != fmt.Sprintf("%q", ordinary) {
			t.Errorf("%q is shown as %s", ordinary, got)
		}
	}
	for _, secret := range []string{
		"postgres://u:hunter2@h/db", "https://hunter2@h", "https://h/?token=hunter2", "hunter2@h", "host=h password=hunter2",
		"hunter2==", "u password:hunter2", "a\nhunter2", strings.Repeat("hunter2", 20),
	} {
		if got := Quote(secret); strings.Contains(got, "hunter2") {
			t.Errorf("%q is shown as %s", secret, got)
		}
	}
}
