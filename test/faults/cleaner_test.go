package faults

import (
	"context"
	"os"
	"path/filepath"
	"syscall"

	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/faults/traffic"
)

// emptyTemp does what a cleaner of TMPDIR does, which must harm nothing. Each plugin's next process
// then has to be launched, and to dial the others and the host.
func emptyTemp(r *run) {
	before, err := r.victim.Serving(r.Context())
	r.must(err)
	ebb := r.traffic.Surge(r.victim.Index, traffic.Everything)
	folders, err := filepath.Glob(filepath.Join(r.victim.TempDir, "bulkhead.*"))
	if err != nil || len(folders) != 1 {
		r.Fatalf("the host's folders in TMPDIR are %v, %v", folders, err)
	}
	r.await("the folder is removed", func(context.Context) error { return os.RemoveAll(folders[0]) })
	ebb()
	r.await("the folder is back", func(context.Context) error {
		_, err := os.Stat(filepath.Join(folders[0], "storage.sock"))
		return err
	})
	for _, plugin := range []string{"cacher", "allocator", "flowcontrol", "aggregator", "controllers", "storage"} {
		process := r.process(plugin)
		if process.Pid != before[plugin] {
			r.Errorf("the repair has restarted %s", plugin)
		}
		r.signal(plugin, process, syscall.SIGKILL, func() {})
		r.awaitSuccessor(plugin, process)
		r.awaitReady(r.victim.Index)
		r.awaitWrites(r.victim.Index)
	}
}

func ownTemp(setups.Store) setups.Options { return setups.Options{OwnTemp: true} }
