package rewind

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WithoutStorage kills a host's storage plugin, and keeps the host from starting the next until work is done.
func WithoutStorage(t *testing.T, host *harness.Bulkhead, plugin string, work func()) {
	t.Helper()
	pids, err := host.PluginPIDs()
	must(t, err)
	if pids[plugin] == 0 {
		t.Fatalf("%s is not running", plugin)
	}
	must(t, host.Signal(syscall.SIGSTOP))
	defer func() { must(t, host.Signal(syscall.SIGCONT)) }()
	awaitThreads(t, host.PID(), "T")
	must(t, syscall.Kill(pids[plugin], syscall.SIGKILL))
	awaitThreads(t, pids[plugin], "ZX")
	work()
}

// awaitThreads waits until each thread of a process is in one of the states, as Linux's /proc shows them.
func awaitThreads(t *testing.T, pid int, states string) {
	t.Helper()
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		settled := true
		for _, thread := range threads {
			if stat, err := os.ReadFile(thread); err == nil {
				state := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))[0]
				settled = settled && strings.Contains(states, state)
			}
		}
		if settled {
			return
		}
	}
	t.Fatalf("process %d is not in state %s", pid, states)
}

// CopiedFolder copies the storage plugin's whole folder, and puts the copy back while the host lives on.
func CopiedFolder(t *testing.T, host *harness.Bulkhead, plugin string) Way {
	return func() func() {
		folder, copied := filepath.Join(host.DataDir, "plugins", plugin), t.TempDir()
		WithoutStorage(t, host, plugin, func() { must(t, os.CopyFS(copied, os.DirFS(folder))) })
		return func() {
			WithoutStorage(t, host, plugin, func() {
				must(t, errors.Join(os.RemoveAll(folder), os.CopyFS(folder, os.DirFS(copied))))
				must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
					return errors.Join(err, os.Chmod(path, 0o700))
				}))
			})
		}
	}
}

// EtcdSnapshot saves a snapshot, and restores the cluster from it. around, if set, is given the restore to run.
func EtcdSnapshot(t *testing.T, cluster harness.EtcdCluster, how harness.Restore, around func(restore func())) Way {
	return func() func() {
		file := filepath.Join(t.TempDir(), "snapshot.db")
		// A snapshot holds what its member has applied, and a read waits for that.
		client, err := cluster[0].Client()
		must(t, err)
		_, err = client.Get(t.Context(), "any")
		must(t, errors.Join(err, client.Close(), cluster[0].Save(t.Context(), file)))
		restore := func() { must(t, cluster.Restore(file, how)) }
		if around == nil {
			return restore
		}
		return func() { around(restore) }
	}
}

// WritePast changes a key of its own so many times, as a server does that has noticed nothing.
func WritePast(t *testing.T, etcd *harness.Etcd, writes int) {
	client, err := etcd.Client()
	must(t, err)
	for i := range writes {
		_, err := client.Put(t.Context(), "/registry/unaware", fmt.Sprint(i))
		must(t, err)
	}
	must(t, client.Close())
}
