// Package setups starts the deployments that faults strike: real hosts with all their plugins, on a real store.
package setups

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/faults/disk"
	"github.com/bulkhead-project/bulkhead/test/faults/proxy"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// Store is where a set-up keeps its data.
type Store int

// The last two are programs of their own, which each host reaches over a link.
const (
	EmbeddedEtcd Store = iota
	SQLite
	EtcdCluster
	Postgres
)

// Setup is one way to deploy.
type Setup struct {
	Name   string
	Store  Store
	Hosts  int
	Plugin string
}

// All lists the set-ups.
var All = []Setup{
	{"embedded", EmbeddedEtcd, 1, "storage-etcd"},
	{"sqlite", SQLite, 1, "storage-sqlite"},
	{"etcd", EtcdCluster, 3, "storage-etcd"},
	{"postgres", Postgres, 2, "storage-postgres"},
}

// The ranges are small, so that a freed value is soon given out again.
const (
	ServiceCIDR   = "10.96.0.0/27"
	FirstNodePort = 30000
	NodePorts     = 24
)

// Options say how a fault needs a set-up to differ.
type Options struct {
	Settings  Settings
	EtcdFlags []string
	// Disk puts each data directory on a disk whose power can be cut. OwnTemp gives each host a TMPDIR.
	Disk, OwnTemp bool
	// Retention is how long the fault leaves history uncompacted, if that is less than the default.
	Retention time.Duration
}

// Cluster is a running set-up. Of Etcd and Postgres, only the set-up's own store is set.
type Cluster struct {
	Setup
	Hosts    []*Host
	Etcd     harness.EtcdCluster
	Postgres *postgrestest.Server
	// DSN leads to the hosts' database over no link.
	DSN string
}

// Start runs the set-up on an empty store until the test ends.
func (s Setup) Start(t *testing.T, options Options) *Cluster {
	c := &Cluster{Setup: s}
	reach := c.startStore(t, options)
	common := Settings{
		"plugins.storage.use":                     s.Plugin,
		"plugins.allocator.config.serviceCIDRs":   "[" + ServiceCIDR + "]",
		"plugins.allocator.config.nodePorts":      fmt.Sprintf("%d-%d", FirstNodePort, FirstNodePort+NodePorts-1),
		"plugins.allocator.config.repairInterval": "1s",
	}.With(options.Settings)
	var first *harness.Bulkhead
	for i := range s.Hosts {
		host := &Host{Index: i, Link: proxy.New(t), storagePlugin: s.Plugin, configFile: filepath.Join(t.TempDir(), "config.yaml")}
		host.settings = common.With(reach(host.Link))
		must(t, host.Configure(nil))
		var err error
		launch := harness.Options{Args: []string{"--config", host.configFile}, Controllers: true, KeysOf: first}
		if options.Disk {
			host.Disk = disk.Mount(t)
			launch.DataDir = DataDirOn(host.Disk)
		}
		if options.OwnTemp {
			host.TempDir = harness.ShortTempDir(t)
			launch.Env = []string{"TMPDIR=" + host.TempDir}
		}
		host.Bulkhead, err = harness.LaunchBulkhead(launch)
		must(t, err)
		t.Cleanup(func() {
			host.Kill()
			must(t, host.Close())
		})
		c.Hosts = append(c.Hosts, host)
		first = c.Hosts[0].Bulkhead
		must(t, host.connect())
	}
	return c
}

// DataDirOn is two folders deep, so that the server has to make the one above as well.
func DataDirOn(d *disk.Disk) string { return filepath.Join(d.Dir, "srv", "data") }

// startStore returns what tells a host how to reach the store over its link.
func (c *Cluster) startStore(t *testing.T, options Options) func(*proxy.Link) Settings {
	switch c.Store {
	case EtcdCluster:
		c.Etcd = harness.StartEtcdCluster(t, 3, options.EtcdFlags...)
		return func(link *proxy.Link) Settings {
			var endpoints []string
			for _, member := range c.Etcd {
				endpoints = append(endpoints, strconv.Quote("http://"+link.To(strings.TrimPrefix(member.URL, "http://"))))
			}
			return Settings{"plugins.storage.config.endpoints": "[" + strings.Join(endpoints, ", ") + "]"}
		}
	case Postgres:
		c.Postgres = postgrestest.Start(t)
		dsn, err := c.Postgres.NewDatabase()
		must(t, err)
		c.DSN = dsn
		direct, err := url.Parse(dsn)
		must(t, err)
		return func(link *proxy.Link) Settings {
			linked := *direct
			linked.Host = link.To(direct.Host)
			return Settings{"plugins.storage.config.dsn": strconv.Quote(linked.String())}
		}
	}
	return func(*proxy.Link) Settings { return nil }
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
