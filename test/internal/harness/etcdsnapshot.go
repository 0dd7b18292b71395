package harness

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

// BumpRevision restarts etcd from its own snapshot, raised by so many revisions.
func (e *Etcd) BumpRevision(ctx context.Context, by uint64) error {
	file := filepath.Join(e.dir, "snapshot.db")
	if err := e.Save(ctx, file); err != nil {
		return err
	}
	return EtcdCluster{e}.Restore(file, Restore{Bump: by})
}

// Save writes a snapshot, through the code behind `etcdctl snapshot save`.
func (e *Etcd) Save(ctx context.Context, file string) error {
	_, err := snapshot.NewV3(zap.NewNop()).Save(ctx, clientv3.Config{Endpoints: []string{e.URL}, Logger: zap.NewNop()}, file)
	return err
}

// Restore is the flags of `etcdutl snapshot restore`.
type Restore struct {
	// Bump, if set, is --bump-revision, with --mark-compacted.
	Bump uint64
	// Token is --initial-cluster-token. Each gives the cluster another ID, and by default it keeps its first.
	Token string
}

// Restore kills the members and starts them from a snapshot, through the code behind `etcdutl snapshot restore`.
func (c EtcdCluster) Restore(file string, how Restore) error {
	for _, member := range c {
		member.Kill()
	}
	for _, member := range c {
		data := filepath.Join(member.dir, "data")
		config := snapshot.RestoreConfig{
			SnapshotPath: file, OutputDataDir: data, PeerURLs: []string{member.peerURL},
			Name: member.flag("--name=", "default"), InitialCluster: member.flag("--initial-cluster=", ""),
			InitialClusterToken: "etcd-cluster" + how.Token, RevisionBump: how.Bump, MarkCompacted: how.Bump > 0,
		}
		if err := errors.Join(os.RemoveAll(data), snapshot.NewV3(zap.NewNop()).Restore(config)); err != nil {
			return err
		}
	}
	return c.Start()
}

func (e *Etcd) flag(prefix, otherwise string) string {
	if i := slices.IndexFunc(e.flags, func(flag string) bool { return strings.HasPrefix(flag, prefix) }); i >= 0 {
		return strings.TrimPrefix(e.flags[i], prefix)
	}
	return otherwise
}
