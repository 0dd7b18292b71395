package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// pidStore has its process's id for a revision, and answers nothing else.
type pidStore struct{ storage.Store }

func (pidStore) Revision(context.Context) (int64, error) { return int64(os.Getpid()), nil }

func serveStore() {
	storage.Serve(plugin.Definition[probeConfig, storage.Store]{
		Name:      "store",
		Exclusive: func(config probeConfig) bool { return config.Exclusive },
		Store:     func(probeConfig) string { return "the store" },
		Start: func(context.Context, plugin.Env, probeConfig) (plugin.Instance[storage.Store], error) {
			return plugin.Instance[storage.Store]{Service: pidStore{}}, nil
		},
	})
}

func TestOnlyAVettedStorageProcessIsReached(t *testing.T) {
	for _, exclusive := range []bool{false, true} {
		r := newRig(t)
		must(t, os.Symlink(testBinary(t), filepath.Join(r.dir, "bulkhead-store")))
		var refuseRestarts atomic.Bool
		var accepted atomic.Int64
		r.options.VetStore = func(ctx context.Context, candidate Candidate) error {
			if answers, err := os.Stat(r.Handle("storage").Socket); err == nil && exclusive {
				t.Errorf("the slot's socket leads to %s before the check", answers.Name())
			}
			if candidate.Reload || refuseRestarts.Load() {
				return errors.New("it is another cluster's")
			}
			pid, err := candidate.Client.Revision(ctx)
			accepted.Store(pid)
			return err
		}
		spec := func(folder string) Spec {
			spec := r.spec("storage", folder, exclusive)
			spec.Use, spec.Contracts = "store", []string{storage.Contract}
			return spec
		}
		must(t, r.Start(t.Context(), spec(".")))
		client, err := storage.Dial(r.Handle("storage").Socket)
		must(t, err)
		answered := make(chan int64, 1)
		ask := func() {
			pid, _ := client.Revision(t.Context())
			answered <- pid
		}

		_, err = r.replace(spec("new"))
		wantText(t, fmt.Sprint(err), `plugin "storage"`, "another cluster's")
		pid := r.pids()[0]
		if ask(); <-answered != int64(pid) {
			t.Error("after the rejected reload, another process answers than the one in charge")
		}

		refuseRestarts.Store(true)
		must(t, syscall.Kill(pid, syscall.SIGKILL))
		eventually(t, "a restart", func() bool { return r.States()[0].Restarts > 0 })
		go ask()
		eventually(t, "three refusals", func() bool { return r.States()[0].Restarts > 3 })
		wantText(t, r.States()[0].String(), "plugin storage is restarting: it is another cluster's")
		refuseRestarts.Store(false)
		if got := <-answered; got != accepted.Load() {
			t.Errorf("process %d answered, and %d was accepted", got, accepted.Load())
		}
		must(t, client.Close())
	}
}
