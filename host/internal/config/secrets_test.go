package config

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestASlipIsNamedAndQuotesNoSecret(t *testing.T) {
	const dsn, storage = "postgres://u:hunter2@db/main", "plugins:\n  storage:\n    "
	for _, c := range []struct{ file, variable, set, want string }{
		{file: storage + "config: {dsn:" + dsn + "}", want: "line 3, column 14: an entry between { and } has no value"},
		{file: storage + "config: {password: a,hunter2}", want: "put a value that has a comma or a brace in quotes"},
		{file: storage + "config: {password: {hunter2}}", want: "has no value"},
		{file: storage + "config:\n      password: *hunter2", want: "line 4: a value starts with *"},
		{file: storage + "config:\n      password: &hunter2", want: "line 4: a value starts with &"},
		{file: storage + "config:\n      password: !hunter2", want: "line 4: a value starts with !"},
		{file: storage + "config:\n      password: !!int hunter2", want: "config.password must be a string"},
		{file: storage + "config:\n      password:hunter2", want: "a key's colon needs a space after it"},
		{file: storage + "dsn:" + dsn, want: "plugins.storage must be a map"},
		{file: storage + "dsn: " + dsn, want: `unknown setting "plugins.storage.dsn"`},
		{file: storage + "password:hunter2: x", want: "settings.yaml:3: plugins.storage: an unknown key"},
		{file: storage + "use: " + dsn, want: `but is "postgres:..."`},
		{file: storage + "use: storage-etcd\n      password:hunter2", want: "must be a plugin's name"},
		{file: storage + "enabled: true\n      password:hunter2", want: "must be true or false"},
		{file: "plugins:\n  " + dsn + ": {}", want: "must be named in lower-case"},
		{file: "tls:\n  keyFile: |\n    -----BEGIN PRIVATE KEY-----\n    hunter2", want: "tls.keyFile takes a path"},
		{file: "tls: {keyFile: LS0tLS1CRUdJThunter2}", want: "tls.keyFile takes a path"},
		{file: "dataDir: " + dsn, want: "dataDir takes a path"},
		{file: "listen: https://u:hunter2@a:1", want: "listen must be HOST:PORT"},
		{set: "plugins.storage=hunter2", want: "plugins.storage must be a map"},
		{set: "plugins.storage.config.password:hunter2", want: "--set plugins.storage.config.password:...: want KEY=YAML"},
		{set: "plugins.storage.config.password hunter2", want: "want KEY=YAML"},
		{set: "plugins.storage.config.dsn:" + dsn + "?sslmode=require", want: "want KEY=YAML"},
		{set: "plugins.storage.config.password=*hunter2", want: "starts with *"},
		{set: "plugins.storage.config={password:hunter2}", want: "has no value"},
		{variable: "BULKHEAD_PLUGINS__STORAGE=" + dsn, want: "plugins.storage must be a map"},
		{variable: "BULKHEAD_PLUGINS__STORAGE__CONFIG={password:hunter2}", want: "has no value"},
		{variable: "BULKHEAD_PLUGINS__STORAGE__CONFIG__PASSWORD:hunter2", want: "write NAME=VALUE"},
	} {
		sources := Sources{Environment: []string{c.variable}}
		if c.set != "" {
			sources.Sets = []string{c.set}
		}
		_, err := load(t, c.file, sources)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: error %v, want %q and no secret", c.file+c.variable+c.set, err, c.want)
		}
	}
}

func TestAMistypedFlagIsNamedWithoutItsValue(t *testing.T) {
	for _, flag := range []string{"-set", "---set"} {
		err := FlagError(pflag.NewFlagSet("", pflag.ContinueOnError).Parse([]string{flag + "=password=hunter2"}))
		if !strings.HasSuffix(err.Error(), flag) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}
