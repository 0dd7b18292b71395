package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	compactionInterval = "plugins.storage.config.compactionInterval"

	ballastKey   = history.Accounts + "/ballast"
	ballastBytes = 200_000
	// Each round makes two events. Together they outweigh the client's buffer and the host's queue.
	ballastRounds = 32
)

func compactingOften(setups.Store) setups.Options {
	return setups.Options{Settings: setups.Settings{compactionInterval: "1s", "plugins.cacher.config.windowBytes": "1000000"}, Retention: time.Second}
}

// compactUnderWatcher compacts the history that a stalled client needs, and a stalled cacher too.
func compactUnderWatcher(r *run) {
	defer r.recorder.Outage(history.Harmless, r.victim.Index)()
	client := r.traffic.Client(r.victim.Index)
	start := client.List(history.Accounts).Revision
	resume := r.traffic.Stall(r.victim.Index, start)
	var last history.Operation
	for range ballastRounds {
		client.CreateAccount(ballastKey, ballastBytes)
		last = client.Delete(ballastKey)
	}

	cacher := r.process("cacher")
	r.must(cacher.Signal(syscall.SIGSTOP))
	r.awaitCompaction(max(last.Revision, client.List(history.Accounts).Revision))
	_ = cacher.Signal(syscall.SIGCONT) // On a slow machine the host has replaced it by now.
	resume()
	r.await("the stalled watch has expired", func(context.Context) error {
		if !slices.ContainsFunc(r.recorder.History().Watches, func(w history.Watch) bool {
			return w.After == start && w.Host == r.victim.Index && !w.Resumed && w.Ending == history.Expired
		}) {
			return errors.New("it has not")
		}
		return nil
	})
}

// awaitCompaction asks for Events, which the cacher does not hold.
func (r *run) awaitCompaction(revision int64) {
	events := r.victim.Client(harness.Admin).CoreV1().Events(metav1.NamespaceDefault)
	exactly := metav1.ListOptions{ResourceVersion: strconv.FormatInt(revision, 10), ResourceVersionMatch: metav1.ResourceVersionMatchExact}
	r.await(fmt.Sprint("storage has compacted revision ", revision), func(ctx context.Context) error {
		if _, err := events.List(ctx, exactly); !apierrors.IsResourceExpired(err) {
			return errors.Join(err, errors.New("a list of it did not expire"))
		}
		return nil
	})
}
