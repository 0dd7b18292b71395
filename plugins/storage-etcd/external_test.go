package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

func TestExternalKeepsTheContract_Slow(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storage.Store {
		return mustStart(t, "", startCluster(t, 0).settings).Service
	})
}

func TestExternalStartNamesTheCause(t *testing.T) {
	cluster := startCluster(t, 0)
	stranger, _ := writeCertificate(t, t.TempDir())
	// Closed only now, so that the cluster can't have been given its port.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())

	const short = plugin.Duration(time.Second)
	for want, change := range map[string]func(*config.Config){
		"connection refused": func(c *config.Config) {
			c.Endpoints, c.DialTimeout = []string{"https://" + listener.Addr().String()}, short
		},
		"unknown authority":    func(c *config.Config) { c.TLS.CAFile, c.DialTimeout = stranger, short },
		"refused the password": func(c *config.Config) { c.PasswordFile, c.Password = "", "secret guess" },
		"requires a user":      func(c *config.Config) { c.Username, c.PasswordFile = "", "" },
		"may not compact":      func(c *config.Config) { c.Username = "limited" },
		"denied access":        func(c *config.Config) { c.Username = "nobody" },
	} {
		t.Run(want, func(t *testing.T) {
			settings := cluster.settings
			change(&settings)
			var log strings.Builder
			_, err := start(bounded(t), plugin.Env{
				Logger: hclog.New(&hclog.LoggerOptions{Output: &log}),
			}, settings)
			message := fmt.Sprint(err)
			if !strings.Contains(message, want) || !strings.Contains(message, settings.Endpoints[0]) ||
				strings.Contains(message, "secret") || log.Len() > 0 {
				t.Errorf("error: %s\nlog: %s", message, &log)
			}
		})
	}
}

func TestExternalRefusesToRaiseTheRevision(t *testing.T) {
	err := mustStart(t, "", startCluster(t, 0).settings).Service.RaiseRevision(bounded(t), 100)
	if !errors.Is(err, storage.ErrUnsupported) || !strings.Contains(err.Error(), "etcdutl") {
		t.Fatal(err)
	}
}

func TestExternalOutlivesItsTokenAndItsLease(t *testing.T) {
	cluster := startCluster(t, 0)
	cluster.settings.Username, cluster.settings.CompactionInterval = "limited", 0
	data := mustStart(t, "", cluster.settings).Service
	create := func(key string) {
		t.Helper()
		outcome, err := data.Commit(bounded(t), storage.Write{Key: key, TTL: time.Hour})
		if err != nil || !outcome.Committed {
			t.Fatalf("creating %q: %+v, %v", key, outcome, err)
		}
	}
	create("a")
	create("b")
	root := cluster.Server.AuthStore().WithRoot(bounded(t))
	leases, err := cluster.Server.LeaseLeases(root, &pb.LeaseLeasesRequest{})
	if err != nil || len(leases.Leases) != 1 {
		t.Fatalf("two writes with one TTL made the leases %v, %v", leases, err)
	}
	_, err = cluster.Server.LeaseRevoke(root, &pb.LeaseRevokeRequest{ID: leases.Leases[0].ID})
	must(t, err)
	create("c")

	// Setting a password, even the same one, voids the user's tokens.
	_, err = cluster.Server.UserChangePassword(root, &pb.AuthUserChangePasswordRequest{
		Name: "limited", Password: "open sesame",
	})
	must(t, err)
	create("d")
}

func TestExternalRefusesASecondCluster(t *testing.T) {
	var endpoints []string
	for _, name := range []string{"one", "other"} {
		server := memberConfig(t, "http")
		server.InitialClusterToken = name
		etcd, err := embed.StartEtcd(server)
		must(t, err)
		t.Cleanup(etcd.Close)
		<-etcd.Server.ReadyNotify()
		endpoints = append(endpoints, "http://"+etcd.Clients[0].Addr().String())
	}
	settings := config.Defaults()
	settings.Endpoints = endpoints
	data := mustStart(t, "", settings).Service
	for name, call := range map[string]func(context.Context) error{
		"a read":  func(ctx context.Context) error { _, err := data.Revision(ctx); return err },
		"a write": func(ctx context.Context) error { _, err := data.Commit(ctx, storage.Write{Key: "k"}); return err },
	} {
		var err error
		for ctx := bounded(t); err == nil; {
			err = call(ctx)
		}
		if !strings.Contains(err.Error(), "correct endpoints") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestExternalOutage(t *testing.T) {
	cluster := startCluster(t, 0)
	data := mustStart(t, "", cluster.settings).Service
	watcher, err := data.Watch(bounded(t), storage.WatchRequest{After: 1})
	must(t, err)
	cluster.Server.HardStop()
	go cluster.stop()
	if _, err := watcher.Next(); !errors.Is(err, storage.ErrUnavailable) {
		t.Errorf("an open watch: %v", err)
	}
	cluster.stop()

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = data.Commit(ctx, storage.Write{Key: "k"})
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, storage.ErrOutcomeUnknown) {
		t.Errorf("a commit that had no connection to go on: %v", err)
	}
}
