package harness

import (
	"context"
	"os"
	"path/filepath"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

// BumpRevision restarts etcd from its own snapshot, through the code behind `etcdctl snapshot save`
// and `etcdutl snapshot restore --bump-revision N --mark-compacted`.
func (e *Etcd) BumpRevision(ctx context.Context, by uint64) error {
	tool, file, data := snapshot.NewV3(zap.NewNop()), filepath.Join(e.dir, "snapshot.db"), filepath.Join(e.dir, "data")
	if _, err := tool.Save(ctx, clientv3.Config{Endpoints: []string{e.URL}, Logger: zap.NewNop()}, file); err != nil {
		return err
	}
	e.Kill()
	if err := os.RemoveAll(data); err != nil {
		return err
	}
	err := tool.Restore(snapshot.RestoreConfig{
		SnapshotPath:   file,
		Name:           "default",
		OutputDataDir:  data,
		PeerURLs:       []string{e.peerURL},
		InitialCluster: "default=" + e.peerURL,
		RevisionBump:   by,
		MarkCompacted:  true,
	})
	if err != nil {
		return err
	}
	return e.Start()
}
