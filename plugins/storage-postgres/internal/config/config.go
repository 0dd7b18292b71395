// Package config holds the plugin's settings and their checks.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage/quota"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// Config is the plugin's `config` setting. README.md describes each key.
type Config struct {
	DSN                string          `json:"dsn"`
	DSNFile            string          `json:"dsnFile"`
	CompactionInterval plugin.Duration `json:"compactionInterval"`
	QuotaBytes         int64           `json:"quotaBytes"`
}

// Defaults returns the config that the operator's is laid over.
func Defaults() Config { return Config{CompactionInterval: sqlstore.DefaultCompactionInterval} }

// Files lists the files that the config names.
func (c Config) Files() []string { return []string{c.DSNFile} }

// Store leaves the server's address out, since a database can move. The store's ID tells two of
// the same name apart.
func (c Config) Store() string {
	pool, err := c.Pool()
	if err != nil {
		return ""
	}
	return fmt.Sprintf("the PostgreSQL database %q", cmp.Or(pool.ConnConfig.Database, pool.ConnConfig.User))
}

// Validate checks the config and the file that it names. It does not connect.
func (c Config) Validate() error {
	if err := sqlstore.CheckCompactionInterval(c.CompactionInterval); err != nil {
		return err
	}
	if c.QuotaBytes != 0 {
		if err := quota.Check(c.QuotaBytes); err != nil {
			return err
		}
	}
	_, err := c.Pool()
	return err
}

// Pool returns what the DSN says. No error quotes any of it.
func (c Config) Pool() (*pgxpool.Config, error) {
	dsn, setting := c.DSN, "dsn"
	switch {
	case c.DSN == "" && c.DSNFile == "":
		return nil, errors.New("set dsn or dsnFile to the database, " +
			"in the form postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	case c.DSN != "" && c.DSNFile != "":
		return nil, errors.New("dsn and dsnFile are both set: keep one")
	case strings.Contains(c.DSNFile, "://"), strings.Contains(c.DSNFile, "password="):
		return nil, errors.New("dsnFile holds a DSN, not a file's path: use dsn for that")
	case c.DSNFile != "":
		text, err := textfile.ReadSecret(c.DSNFile)
		if err != nil {
			return nil, fmt.Errorf("dsnFile: %w", err)
		}
		dsn, setting = string(text), "dsnFile "+c.DSNFile
	}
	pool, err := parse(strings.TrimSpace(dsn))
	if err != nil {
		return nil, fmt.Errorf("%s %w", setting, err)
	}
	return pool, nil
}

// sessionSettings are all that a DSN may pass on to the server.
var sessionSettings = []string{"application_name", "options", "search_path"}

// badPEM matches the driver's errors about its TLS files, which have no type of their own.
var badPEM = regexp.MustCompile(`unable to (add CA|load cert|decrypt key|find sslpassword)|failed to decode sslkey`)

// parse also refuses the slips that put part of a password in another field, which errors do quote.
func parse(dsn string) (*pgxpool.Config, error) {
	if dsn == "" {
		return nil, errors.New("is empty")
	}
	scheme, address, _ := strings.Cut(dsn, "://")
	isURL := scheme == "postgres" || scheme == "postgresql"
	if isURL {
		end := strings.IndexAny(address, "/?#")
		if strings.Count(address, "@") > 1 || end >= 0 && strings.Contains(address[end:], "@") {
			return nil, errors.New("has a stray @, /, ? or #: in a password or a parameter, " +
				"write them as %40, %2F, %3F and %23")
		}
	}
	pool, err := pgxpool.ParseConfig(dsn)
	if err == nil && pool.ConnConfig.RuntimeParams["hostaddr"] != "" && strings.HasPrefix(pool.ConnConfig.Host, "/") {
		// With no host the driver has chosen a Unix socket, where libpq dials the address.
		separator := " "
		if isURL {
			separator = "&"
		}
		pool, err = pgxpool.ParseConfig(dsn + separator + "host=" + pool.ConnConfig.RuntimeParams["hostaddr"])
	}
	if unreadable, found := errors.AsType[*fs.PathError](err); found {
		return nil, fmt.Errorf("names a file that can't be read: %w", unreadable.Err)
	}
	if err != nil && badPEM.MatchString(err.Error()) {
		return nil, errors.New("names an sslrootcert, sslcert or sslkey that can't be used: " +
			"each must be PEM with no byte order mark, and the key must fit its certificate and sslpassword")
	}
	if err != nil {
		return nil, errors.New("is not valid: write postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, " +
			"or KEY=VALUE pairs as for psql")
	}
	connection := pool.ConnConfig
	if strings.Contains(connection.Host+connection.User+connection.Database, "=") {
		return nil, errors.New("has a host, user or dbname with no value: give it one, or remove it")
	}
	if strings.Contains(connection.Host+connection.User+connection.Database, "://") ||
		strings.LastIndex(connection.Host, "@") > 0 && connection.Host[0] != '/' {
		return nil, errors.New("has a URL or a login as its host, user or dbname: " +
			"write either one URL, or KEY=VALUE pairs")
	}
	if err := applyLibpq(&connection.Config); err != nil {
		return nil, err
	}
	for name := range connection.RuntimeParams {
		if !slices.Contains(sessionSettings, name) {
			return nil, fmt.Errorf("has an unknown parameter, or a value whose space is not in quotes: "+
				"besides psql's connection parameters, it may set %s",
				strings.Join(sessionSettings, ", "))
		}
	}
	return pool, nil
}
