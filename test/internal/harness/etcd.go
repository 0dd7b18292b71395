package harness

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

// Etcd is an etcd member without TLS, which keeps its data and ports over restarts.
type Etcd struct {
	URL string // http://127.0.0.1:PORT

	dir, peerURL string
	flags        []string
	process      *process
}

// StartEtcd runs a ready etcd until the test ends.
func StartEtcd(t testing.TB) *Etcd {
	t.Helper()
	e, err := LaunchEtcd()
	if err != nil {
		t.Fatal(err)
	}
	adopt(t, "etcd", e)
	return e
}

// LaunchEtcd starts an empty one-member cluster and waits until it is healthy.
func LaunchEtcd() (*Etcd, error) {
	e, err := newEtcd()
	if err != nil {
		return nil, err
	}
	e.flags = []string{"--initial-cluster=default=" + e.peerURL, "--heartbeat-interval=10", "--election-timeout=100"}
	if err := e.Start(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func newEtcd() (*Etcd, error) {
	client, clientErr := FreeAddress()
	peer, peerErr := FreeAddress()
	if err := errors.Join(clientErr, peerErr); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "etcd-test-")
	if err != nil {
		return nil, err
	}
	return &Etcd{URL: "http://" + client, peerURL: "http://" + peer, dir: dir}, nil
}

// Start runs etcd again after Kill, and waits until it is healthy.
func (e *Etcd) Start() error {
	if err := e.spawn(); err != nil {
		return err
	}
	return e.awaitHealth()
}

func (e *Etcd) spawn() error {
	path, err := Executable("tools/etcd")
	if err != nil {
		return err
	}
	started, err := startProcess(path, append([]string{
		"--data-dir=" + filepath.Join(e.dir, "data"),
		"--listen-client-urls=" + e.URL,
		"--advertise-client-urls=" + e.URL,
		"--listen-peer-urls=" + e.peerURL,
		"--initial-advertise-peer-urls=" + e.peerURL,
		"--log-level=warn",
	}, e.flags...), nil, e.logPath())
	if err != nil {
		return err
	}
	e.process = started
	return nil
}

func (e *Etcd) awaitHealth() error {
	return e.process.await(func() error { return probe(&http.Transport{DisableKeepAlives: true}, e.URL+"/health") })
}

// PID returns etcd's process id.
func (e *Etcd) PID() int { return e.process.cmd.Process.Pid }

// Kill ends etcd with SIGKILL.
func (e *Etcd) Kill() { e.process.kill() }

// Log returns all that etcd has printed.
func (e *Etcd) Log() string { return readLog(e.logPath()) }

func (e *Etcd) logPath() string { return filepath.Join(e.dir, "etcd.log") }

// Close kills etcd and deletes its files.
func (e *Etcd) Close() error {
	if e.process != nil {
		e.Kill()
	}
	return os.RemoveAll(e.dir)
}
