package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// EtcdCluster is several members with etcd's default timing.
type EtcdCluster []*Etcd

// StartEtcdCluster runs a healthy cluster until the test ends. Every member is given flags.
func StartEtcdCluster(t testing.TB, size int, flags ...string) EtcdCluster {
	t.Helper()
	var cluster EtcdCluster
	var peers []string
	for i := range size {
		member, err := newEtcd()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := member.Close(); err != nil {
				t.Error(err)
			}
		})
		cluster, peers = append(cluster, member), append(peers, fmt.Sprintf("member%d=%s", i, member.peerURL))
	}
	for i, member := range cluster {
		member.flags = append([]string{fmt.Sprint("--name=member", i), "--initial-cluster=" + strings.Join(peers, ",")}, flags...)
	}
	if err := cluster.Start(); err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Start runs the members that are not running, and waits until all are healthy.
func (c EtcdCluster) Start() error {
	// None is healthy before a quorum runs.
	for _, member := range c {
		if member.process == nil || !member.process.running() {
			if err := member.spawn(); err != nil {
				return err
			}
		}
	}
	for _, member := range c {
		if err := member.awaitHealth(); err != nil {
			return err
		}
	}
	return nil
}

// Leader returns the first member that says that it leads.
func (c EtcdCluster) Leader(ctx context.Context) (*Etcd, error) {
	var failures []error
	for _, member := range c {
		leads, err := member.leads(ctx)
		if leads {
			return member, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(append(failures, errors.New("no member leads"))...)
}

func (e *Etcd) leads(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	client, err := e.Client()
	if err != nil {
		return false, err
	}
	defer func() { _ = client.Close() }()
	status, err := client.Status(ctx, e.URL)
	return err == nil && status.Leader == status.Header.MemberId, err
}

// Client returns a client of this member alone, which the caller closes.
func (e *Etcd) Client() (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: []string{e.URL}, Logger: zap.NewNop()})
}
