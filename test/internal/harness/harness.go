// Package harness runs the real programs that tests and benchmarks drive: Bulkhead, etcd and the
// reference kube-apiserver. Everything listens on loopback, and on Linux no child outlives the
// program that started it.
//
// Each Launch function returns an error and leaves Close to its caller. The Start function beside
// it does the same for a test: it fails the test, cleans up, and shows the log after a failure.
package harness

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The Makefile sets these.
const (
	// tierVariable is "quick" where tests must do without the reference tools, even if they are built.
	tierVariable = "TEST_TIER"
	// hostVariable names a build of the host, relative to bin, that serves in the place of bin/bulkhead.
	hostVariable = "TEST_HOST"
)

// Root returns the repository's top folder, found by walking up from the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.work")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("no go.work above the working directory: run this inside the repository")
		}
		dir = parent
	}
}

// Executable returns the path of a built program, named relative to bin: "bulkhead", "tools/kubectl".
func Executable(name string) (string, error) {
	if strings.HasPrefix(name, "tools/") && os.Getenv(tierVariable) == "quick" {
		return "", fmt.Errorf("make test does not build bin/%s: end the test's name in _Slow, for make test-all", name)
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is missing: run make build tools", path)
	}
	return path, nil
}

// FreeAddress returns a loopback HOST:PORT that nothing listened on a moment ago.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// running is what a test needs to clean up after a program.
type running interface {
	Log() string
	Close() error
}

func adopt(t testing.TB, name string, program running) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("end of the log of %s:\n%s", name, tail(program.Log()))
		}
		if err := program.Close(); err != nil {
			t.Errorf("close %s: %v", name, err)
		}
	})
}
