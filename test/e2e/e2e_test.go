// Package e2e drives a real Bulkhead, with its plugin processes, through real clients.
//
// Each test has a server of its own and runs in parallel, but for those that keep every core busy.
package e2e

import (
	"context"
	"encoding/json"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	// timeout bounds every wait. Only a failing test spends it.
	timeout   = 2 * time.Minute
	namespace = metav1.NamespaceDefault
)

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextCancel(bounded(t), 5*time.Millisecond, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// storagePID asks `bulkhead status` for the storage plugin's process.
func storagePID(t *testing.T, server *harness.Bulkhead) int {
	t.Helper()
	result, err := server.Run("status", "-o", "json")
	check(t, err)
	var status struct {
		Plugins []struct {
			Name string `json:"name"`
			PID  int    `json:"pid"`
		} `json:"plugins"`
	}
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
		t.Fatalf("bulkhead status gave %+v: %v", result, err)
	}
	for _, plugin := range status.Plugins {
		if plugin.Name == "storage" && plugin.PID > 0 {
			return plugin.PID
		}
	}
	t.Fatalf("bulkhead status shows no running storage plugin:\n%s", result.Stdout)
	return 0
}

func kill(t *testing.T, pid int) {
	t.Helper()
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "the killed process is gone", func() bool { return !harness.Alive(pid) })
}
