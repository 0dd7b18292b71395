// Package dropin runs Bulkhead under kube-apiserver's name, as envtest and cluster tools do.
package dropin

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// timeout bounds every wait. Only a failing test spends it.
const timeout = 3 * time.Minute

// betaFlags turn on every API that both servers have.
var betaFlags = []string{"--runtime-config=api/beta=true", "--feature-gates=GenericWorkload=true"}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	var last error
	if wait.PollUntilContextCancel(bounded(t), 20*time.Millisecond, true, func(context.Context) (bool, error) {
		last = attempt()
		return last == nil, nil
	}) != nil {
		t.Fatal(last)
	}
}

func assets(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "the assets")
	check(t, harness.FillAssets(dir))
	return dir
}

// standIn starts Bulkhead with the reference's command line.
func standIn(t *testing.T, options harness.ReferenceOptions) *harness.Reference {
	t.Helper()
	options.Program = filepath.Join(assets(t), "kube-apiserver")
	server := harness.StartReference(t, options)
	t.Cleanup(func() { check(t, server.Stop()) })
	return server
}

// run waits for a program, and returns all that it printed and its exit code.
func run(t *testing.T, program string, arguments ...string) (string, int) {
	t.Helper()
	command := exec.CommandContext(bounded(t), program, arguments...)
	output, err := command.CombinedOutput()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		t.Fatal(err)
	}
	return string(output), command.ProcessState.ExitCode()
}

func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := harness.Executable(name)
	check(t, err)
	return path
}

func write(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, content, 0o600))
	return path
}
