package config

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	koanfmaps "github.com/knadh/koanf/maps"
	"golang.org/x/text/encoding/unicode"
)

// load runs Load in an empty working directory, with file as its settings.yaml.
func load(t *testing.T, file string, sources Sources) (*Settings, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	sources.File = "settings.yaml"
	if err := os.WriteFile(sources.File, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(sources)
}

func mustLoad(t *testing.T, file string, sources Sources) *Settings {
	t.Helper()
	settings, err := load(t, file, sources)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func TestConfigYAMLHoldsEveryDefault(t *testing.T) {
	t.Chdir("../../..")
	shipped := newLayer()
	if err := shipped.addFile("config.yaml"); err != nil {
		t.Fatal(err)
	}
	layers, err := readLayers(Sources{})
	if err != nil {
		t.Fatal(err)
	}
	builtIn := map[string]any{}
	for _, layer := range layers {
		koanfmaps.Merge(layer.values, builtIn)
	}
	expect(t, "config.yaml", shipped.values, builtIn)
	for _, field := range descendants(allSettings.Type) {
		if shipped.origins[field.Key] == "" {
			t.Errorf("config.yaml lacks %s", field.Key)
		}
	}
}

func TestLayersOverrideInOrderAndMapsMerge(t *testing.T) {
	s := mustLoad(t, `
listen: 127.0.0.1:1
eventTTL: 2h
requestTimeout: 1s
log: {level: warn}
tls: {hosts: [a, b]}
plugins: {storage: {config: {a: 1, nested: {b: file, c: file, "d.e": 2020-01-02}}}}
`, Sources{
		Environment: []string{"HOME=/x", "BULKHEAD_LISTEN=127.0.0.1:2", "BULKHEAD_REQUEST_TIMEOUT=2s",
			"BULKHEAD_TLS__HOSTS=[c]",
			"BULKHEAD_AUTHENTICATION__ANONYMOUS=false", "BULKHEAD_PLUGINS__STORAGE__CONFIG__NESTED__B=env",
			"BULKHEAD_SERVICE_HOST=127.0.0.1", "BULKHEAD_PORT=tcp://127.0.0.1:443",
			"BULKHEAD_API_PORT_443_TCP_ADDR=127.0.0.1"},
		Sets: []string{"listen=[::1]:3", "log.format=text", "log={format: json}",
			"plugins.storage.config.list=[x, 2, true]"},
		Flags: []Value{{Source: "--listen", Key: "listen", Value: "127.0.0.1:4"}},
	})
	expect(t, "listen", s.Listen, "127.0.0.1:4")
	expect(t, "durations", []time.Duration{s.EventTTL, s.RequestTimeout, s.MinWatchTimeout},
		[]time.Duration{2 * time.Hour, 2 * time.Second, 30 * time.Minute})
	expect(t, "log", s.Log, Log{Level: "warn", Format: "json"})
	expect(t, "hosts", s.TLS.Hosts, []string{"c"})
	expect(t, "anonymous", s.Authentication.Anonymous, false)
	expect(t, "config", configJSON(t, s),
		`{"a":1,"list":["x",2,true],"nested":{"b":"env","c":"file","d.e":"2020-01-02"}}`)
}

func configJSON(t *testing.T, s *Settings) string {
	t.Helper()
	encoded, err := json.Marshal(s.Plugins[StoragePlugin].Config)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func TestEverySettingHasAVariable(t *testing.T) {
	for _, field := range descendants(allSettings.Type) {
		key := field.Key
		got, _, err := keyOfVariable(variableOfKey(key), nil)
		if err != nil || strings.Join(got, ".") != key {
			t.Errorf("%s is read as %v (%v), want %s", variableOfKey(key), got, err, key)
		}
	}
	expect(t, "variable", variableOfKey("authentication.clientCAFile"), "BULKHEAD_AUTHENTICATION__CLIENT_CA_FILE")
}

func TestVariablesSpellAPluginsKeys(t *testing.T) {
	const prefix = "BULKHEAD_PLUGINS__STORAGE__CONFIG__"
	s := mustLoad(t, "plugins: {storage: {config: {serviceCIDRs: [a]}}}", Sources{
		Environment: []string{prefix + "SERVICE_CIDRS=[b]", prefix + "DIAL_TIMEOUT=1s", prefix + "keptAsIS=1",
			prefix + "EVENT_TTL=1", prefix + "PASSWORD=!a: b #c", prefix + "PIN='12'"},
		Sets: []string{"plugins.storage.config.eventTTL=2"},
	})
	expect(t, "config", configJSON(t, s),
		`{"dialTimeout":"1s","eventTTL":2,"keptAsIS":1,"password":"!a: b #c","pin":"12","serviceCIDRs":["b"]}`)
}

// The rule is the decoder's, and so a plugin's too.
func TestCaseAndUnderscoresDoNotMatterInAKey(t *testing.T) {
	s := mustLoad(t, `
Listen: 127.0.0.1:1
event_ttl: 2h
Plugins: {storage: {Config: {Old: 1}}, cacher: {CONFIG: {Kept_Key: 1}}}
`, Sources{Sets: []string{"LISTEN=127.0.0.1:2", "plugins.storage.Use=other"}})
	expect(t, "listen", s.Listen, "127.0.0.1:2")
	expect(t, "eventTTL", s.EventTTL, 2*time.Hour)
	expect(t, "the replaced plugin's config", configJSON(t, s), `{}`)
	expect(t, "the other's", s.Plugins["cacher"].Config, map[string]any{"Kept_Key": 1})
}

func TestAPluginGetsItsConfigAsItWasWritten(t *testing.T) {
	s := mustLoad(t, "plugins: {storage: {config: {large: 9223372036854775807, reset: [a], empty: {}}}}",
		Sources{Sets: []string{"plugins.storage.config.reset=null"}})
	expect(t, "config", configJSON(t, s), `{"empty":{},"large":9223372036854775807,"reset":null}`)
}

func TestChangingUseDropsTheConfigBelow(t *testing.T) {
	const file = "plugins: {storage: {config: {old: 1}}}"
	for _, c := range []struct {
		sources Sources
		want    string
	}{
		{Sources{Sets: []string{"plugins.storage.use=storage-etcd"}}, `{"old":1}`},
		{Sources{Sets: []string{"plugins.storage.use=other"}}, `{}`},
		{Sources{Sets: []string{"plugins.storage.config.new=2", "plugins.storage.use=other"}}, `{"new":2}`},
		{Sources{Environment: []string{"BULKHEAD_PLUGINS__STORAGE__USE=other"},
			Sets: []string{"plugins.storage.config.new=2"}}, `{"new":2}`},
	} {
		expect(t, "config", configJSON(t, mustLoad(t, file, c.sources)), c.want)
	}
}

func TestDisabledPluginLeavesChainAndDelegates(t *testing.T) {
	s := mustLoad(t, `
chain: [authenticate, rate-limit, quota, authorize]
delegates: [proxy, builtin]
plugins: {rate-limit: {use: a}, quota: {use: b}, proxy: {use: c, enabled: no}}
`, Sources{Environment: []string{"BULKHEAD_PLUGINS__RATE_LIMIT__ENABLED=false"}})
	expect(t, "chain", s.Chain, []string{"authenticate", "quota", "authorize"})
	expect(t, "delegates", s.Delegates, []string{"builtin"})
}

func TestRelativePaths(t *testing.T) {
	folder, working := t.TempDir(), t.TempDir()
	t.Chdir(working)
	t.Setenv("HOME", "/home/someone")
	file := filepath.Join(folder, "settings.yaml")
	const content = "authentication: {tokenFile: tokens.csv, clientCAFile: ~/ca.crt}"
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := Load(Sources{File: file, Environment: []string{"BULKHEAD_PLUGIN_DIR=my: plugins #1"}})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "tokenFile", s.Authentication.TokenFile, filepath.Join(folder, "tokens.csv"))
	expect(t, "clientCAFile", s.Authentication.ClientCAFile, "/home/someone/ca.crt")
	expect(t, "pluginDir", s.PluginDir, filepath.Join(working, "my: plugins #1"))
	expect(t, "dataDir", s.DataDir, filepath.Join(working, "data"))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "# café\nlog:\n  level: debug\ntls:\n  hosts:\n  - a\n"
	files := []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"),
		"---\n" + clean + "---\n# end\n", "log:\n  <<: {level: debug}\ntls: {hosts: [a]}\ncors:\n"}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		marked, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, marked)

		const want = "settings.yaml: line 1 has a zero byte, as UTF-16 with no byte order mark does; save the file as"
		if _, err := load(t, marked[2:], Sources{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("UTF-16 with no mark: error %v, want %q", err, want)
		}
	}
	for _, file := range files {
		s := mustLoad(t, file, Sources{})
		if s.Log != (Log{Level: "debug", Format: "text"}) || !slices.Equal(s.TLS.Hosts, []string{"a"}) {
			t.Errorf("%q is read as %+v", file, s)
		}
	}
	for _, file := range []string{"", "\ufeff", "\r\n\r\n", "# nothing\n", "---\n",
		"plugins:\n  storage:\n    config:\n"} {
		expect(t, "use", mustLoad(t, file, Sources{}).Plugins[StoragePlugin].Use, "storage-etcd")
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ file, variable, set, want string }{
		{file: "\nlisen: x", want: `settings.yaml:2: unknown setting "lisen"; did you mean "listen"?`},
		{file: "data-dir: x", want: `did you mean "dataDir"?`},
		{file: "tokenFile: x", want: `did you mean "authentication.tokenFile"?`},
		{file: "log.level: x", want: "write it as nested keys"},
		{file: "log: {colour: x}", want: `unknown setting "log.colour"; the settings here are level, format`},
		{file: "plugins: {storage: {enable: true}}", want: `did you mean "plugins.storage.enabled"?`},
		{file: "plugins: {storge: {config: {}}}",
			want: "settings.yaml:1: plugins.storge names no plugin to run; did you mean plugins.storage?"},
		{file: "listen: a:1\nlisten: b:1", want: "settings.yaml:2: listen is set twice (first on line 1)"},
		{file: "plugins: {storage: {config: {a: 1, a: 2}}}", want: "plugins.storage.config.a is set twice"},
		{file: "plugins: {storage: {config: secret}}",
			want: "must be a map of key: value pairs, but is a single value"},
		{file: "plugins: {storage: {config: &a {b: *a}}}", want: "is an alias circular?"},
		{file: "plugins: {storage: {config: {a: .inf}}}", want: "plugins.storage.config.a must be"},
		{file: "chain: recover", want: `chain must be a list, such as [a, b], but is "recover"`},
		{file: "chain: [a, a]", want: `chain names "a" twice`},
		{file: "requestTimeout: 60", want: "requestTimeout must be a duration with a unit"},
		{file: "allowPrivileged: maybe", want: `allowPrivileged must be true or false, but is "maybe"`},
		{file: "authentication:\n  anonymous:\n", want: "authentication.anonymous must be true or false, but is empty"},
		{file: "authentication: {anonymous: 'null'}", want: "authentication.anonymous must be true or false"},
		{file: "dataDir: “x”", want: "typographic quotes"},
		{file: "dataDir: \u00a0x", want: "settings.yaml:1: a value has a no-break space"},
		{file: "listen:\u00a0a:1\nlog: {}", want: "line 1 has a no-break space"},
		{file: "```yaml\nlog: {}\n```", want: "line 1 is a Markdown fence"},
		{file: "dataDir: a\ndata_dir: b", want: "settings.yaml:2: dataDir is set twice (first on line 1)"},
		{file: "Log:\n  Level: loud", want: "settings.yaml:2: log.level must be one of"},
		{file: "tls:\n  hosts:\n  - a\n  - {b: c}",
			want: "settings.yaml:4: tls.hosts[1] must be a string, but is a map"},
		{file: "runtimeConfig:\n  a.b/v1: 2", want: `settings.yaml:2: runtimeConfig.a.b/v1 must be true or false`},
		{file: "audit: {maxBackups: 1.5}", want: `audit.maxBackups must be a whole number, but is "1.5"`},
		{file: "eventTTL: [1h]", want: "eventTTL must be a duration with a unit, such as 90s, 5m or 1h, but is a list"},
		{file: "log: &a {<<: *a}", want: "is an alias circular?"},
		{file: "log: {[a]: b}", want: "settings.yaml:1: a key in log is not a name"},
		{file: "\ufeff\n# caf\xe9", want: "line 2 is not UTF-8"},
		{file: "cors: {allowedOrigins: ['']}", want: "cors.allowedOrigins has an empty entry"},
		{file: "cors: {allowedOrigins: [a]}", set: "chain=[authorize]", want: "has no effect without the cors stage"},
		{file: "- a", want: "the file must be a map"},
		{file: "log:\n\tlevel: info", want: "line 2 is indented with a tab"},
		{file: "\n# caf\xe9", want: "line 2 is not UTF-8"},
		{file: "log: {}\n---\ntls: {}", want: "second YAML document"},
		{variable: "BULKHEAD_DATA_DIRR=x",
			want: `BULKHEAD_DATA_DIRR: unknown setting "dataDirr"; did you mean BULKHEAD_DATA_DIR?`},
		{variable: "BULKHEAD_LOG_LEVEL=x", want: "did you mean BULKHEAD_LOG__LEVEL?"},
		{variable: "BULKHEAD_LISTEN__X=x", want: `unknown setting "listen.x"`},
		{variable: "BULKHEAD_LOG__LEVEL=loud", want: "BULKHEAD_LOG__LEVEL: log.level must be one of"},
		{variable: "BULKHEAD_DATA_DIR=", want: "BULKHEAD_DATA_DIR: dataDir must name a directory"},
		{set: "log.levl=x", want: `--set log.levl: unknown setting "log.levl"; did you mean "log.level"?`},
		{set: "listen", want: "want KEY=YAML"},
		{set: "chain=[a", want: "--set chain: not valid YAML"},
		{set: "listen=6443", want: "listen must be HOST:PORT"},
		{set: "listen=:70000", want: "port from 0 to 65535"},
		{set: "requestTimeout=-1s", want: "must be above zero"},
		{set: "tls.certFile=a", want: "tls.certFile needs tls.keyFile"},
		{set: "tls.sni=[{certFile: a}]", want: "--set tls.sni: tls.sni[0] needs both certFile and keyFile"},
		{set: "tls.sni=[{certFile: a, keyFile: b, names: ['a:1']}]", want: "tls.sni[0].names must hold host names"},
		{set: "tls.hosts=[https://a]", want: "no scheme or port"},
		{set: "cors.allowedOrigins=['*']", want: "must hold regular expressions"},
		{set: "storagePrefix=/", want: "must be a key prefix"},
		{set: "plugins.storage.use=../sh", want: "must be a plugin's name"},
		{set: "plugins.storage.sha256=12", want: "64 hexadecimal digits"},
		{set: "plugins.storage.enabled=false", want: "plugins.storage.enabled can't be false"},
	} {
		sources := Sources{Environment: []string{c.variable}}
		if c.set != "" {
			sources.Sets = []string{c.set}
		}
		if _, err := load(t, c.file, sources); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: error %v, want %q", c.file+c.variable+c.set, err, c.want)
		}
	}
}

// Whatever is accepted can be handed to a plugin, and means the same each time: a reload compares
// two readings. The flag outranks whatever the other layers hold.
func FuzzLoad(f *testing.F) {
	shipped, err := os.ReadFile("../../../config.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(shipped), "LOG__LEVEL=debug", "plugins.storage.config.a={1: [~, 0x10]}")
	f.Add("listen: &a ':1'\nplugins: {x: {use: y, config: {a.b: *a, a: {b: 2}}}}",
		"PLUGINS__X__CONFIG__A_B=[1]", "plugins.x.use=z")
	f.Add("plugins: {storage: {config: {<<: [{a: 1}], b: {<<: 1}}}}", "PLUGINS__=", "..=1")
	f.Fuzz(func(t *testing.T, file, variable, set string) {
		sources := Sources{Environment: []string{variablePrefix + variable}, Sets: []string{set},
			Flags: []Value{{Source: "--listen", Key: "listen", Value: "127.0.0.1:7"}}}
		first, err := load(t, file, sources)
		sources.File = "settings.yaml"
		second, again := Load(sources)
		if (err == nil) != (again == nil) || !reflect.DeepEqual(first, second) {
			t.Fatalf("read as %+v (%v), and then as %+v (%v)", first, err, second, again)
		}
		if err != nil {
			return
		}
		expect(t, "listen", first.Listen, "127.0.0.1:7")
		if _, err := json.Marshal(first.Plugins); err != nil {
			t.Error(err)
		}
	})
}
