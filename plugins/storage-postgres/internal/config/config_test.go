package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesAreNamedAndQuoteNoPassword(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{}, "set dsn or dsnFile"},
		{Config{DSN: "password=hunter2", DSNFile: "f"}, "both set"},
		{Config{DSN: " \n"}, "dsn is empty"},
		{Config{DSN: "host=127.0.0.1", CompactionInterval: -1}, "compactionInterval"},
		{Config{DSNFile: filepath.Join(t.TempDir(), "missing")}, "no such file"},
		{Config{DSNFile: "postgres://u:hunter2@127.0.0.1/db"}, "use dsn"},
		{Config{DSN: "postgres://u:hunter2@127.0.0.1:port/db"}, "is not valid"},
		{Config{DSN: "postgres://u:hunter2%zz@127.0.0.1/db"}, "is not valid"},
		{Config{DSN: "postgres://u:12/hunter2@127.0.0.1/db"}, "stray"},
		{Config{DSN: "postgres://u:a@hunter2@127.0.0.1/db"}, "stray"},
		{Config{DSN: "postgres://u:hunter2@127.0.0.1/db?sslmode=perhaps"}, "is not valid"},
		{
			Config{DSN: "postgres://u:hunter2@127.0.0.1/db?sslmode=verify-full&sslrootcert=/no/such/file"},
			"can't be read",
		},
		{Config{DSNFile: "u:hunter2@127.0.0.1/db"}, "no such file"},
		{Config{DSN: "dbname=postgres://u:hunter2@127.0.0.1/db"}, "has a URL"},
		{Config{DSN: "host=u:hunter2@127.0.0.1"}, "has a URL"},
		{Config{DSN: "host=127.0.0.1 password=hunter2 sslmode=verify-ca sslrootcert=config.go"}, "must be PEM"},
		{Config{DSN: "host=127.0.0.1 password='hunter2"}, "is not valid"},
		{Config{DSN: "host=127.0.0.1 password=my hunter2 user=u"}, "dsn "},
		{Config{DSN: "host=127.0.0.1 pasword=hunter2"}, "unknown parameter"},
		{Config{DSN: "host=127.0.0.1 user= password=hunter2"}, "no value"},
	} {
		err := c.config.Validate()
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got error %v, want %q and no password", c.config, err, c.want)
		}
	}
}

func TestFileAsAnEditorSavesIt(t *testing.T) {
	config := Config{DSNFile: filepath.Join(t.TempDir(), "dsn")}
	err := os.WriteFile(config.DSNFile, []byte("\uFEFFpostgres://u:a%40b@127.0.0.1/db?pool_max_conns=7\r\n\r\n"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	pool, err := config.Pool()
	if err != nil {
		t.Fatal(err)
	}
	if pool.ConnConfig.Password != "a@b" || pool.MaxConns != 7 || config.Store() != `the PostgreSQL database "db"` {
		t.Errorf("got password %q, %d connections and %s", pool.ConnConfig.Password, pool.MaxConns, config.Store())
	}
}
