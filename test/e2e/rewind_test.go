package e2e

import (
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/rewind"
)

func TestCachesAndClientsRecoverFromACopiedFolder(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{})
	rewind.Check(t, []*harness.Bulkhead{server}, rewind.CopiedFolder(t, server, "storage-etcd"), true)
}

func TestCachesAndClientsRecoverFromAnEtcdSnapshot_Slow(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		how harness.Restore
		// unseen has the plugin restart, and others write past the old revision before it looks.
		unseen bool
	}{
		"as it was":                  {},
		"bumped":                     {how: harness.Restore{Bump: 1e9}},
		"under a new ID":             {how: harness.Restore{Token: "new"}},
		"under a new ID, and unseen": {how: harness.Restore{Token: "new"}, unseen: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := harness.StartEtcd(t)
			server := startOnEtcd(t, etcd)
			var around func(func())
			if c.unseen {
				around = func(restore func()) {
					rewind.WithoutStorage(t, server, "storage-etcd", func() {
						restore()
						rewind.WritePast(t, etcd, 100)
					})
				}
			}
			// A bump leaves nothing to do, and need not leave any sign of what was lost.
			said := c.how.Bump == 0
			rewind.Check(t, []*harness.Bulkhead{server}, rewind.EtcdSnapshot(t, harness.EtcdCluster{etcd}, c.how, around), said)
		})
	}
}
