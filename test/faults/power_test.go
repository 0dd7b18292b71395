package faults

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/faults/checks"
	"github.com/bulkhead-project/bulkhead/test/faults/disk"
	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/faults/traffic"
)

func TestMain(m *testing.M) {
	disk.Isolate()
	os.Exit(m.Run())
}

func onDisk(setups.Store) setups.Options { return setups.Options{Disk: true} }

// cutPower loses the names as well at first, which finds the folders that the first start left unsynced.
func cutPower(r *run) {
	r.cutAmid(traffic.Appends, disk.Everything)
	r.cutAmid(traffic.ServiceWrites, disk.Contents)
}

func (r *run) cutAmid(mix traffic.Mix, loss disk.Loss) {
	ebb := r.traffic.Surge(r.victim.Index, mix)
	r.restart(r.victim, func() {
		r.victim.Kill()
		ebb()
		r.must(r.victim.Disk.Cut(loss))
	})
}

// skipStoreSyncs shows that cutPower can fail. The store's syncs begin to do nothing, and the same
// cut and checker must find the writes that are then lost.
func skipStoreSyncs(t *testing.T, setup setups.Setup, seed uint64) {
	r := newRun(t, setup, onDisk(setup.Store), seed)
	r.startTraffic()
	defer r.traffic.Close()
	r.victim.Disk.IgnoreSyncs(func(path string) bool { return strings.Contains(path, setup.Plugin) })
	r.cutAmid(traffic.Appends, disk.Everything)
	r.await("the checker finds a lost write", func(context.Context) error {
		r.traffic.Client(r.victim.Index).List(history.Accounts)
		return wantError(checks.Linearizable(r.recorder.History()), "no order explains")
	})
}
