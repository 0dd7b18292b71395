// Package postgrestest runs a real PostgreSQL for tests and benchmarks: a cluster of its own in a
// temporary folder, on loopback.
package postgrestest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	user         = "bulkhead"
	nobody       = 65534
	startTimeout = 2 * time.Minute
)

// ErrNotInstalled means that PostgreSQL's programs were not found.
var ErrNotInstalled = errors.New("PostgreSQL is not installed: install Debian's postgresql package, " +
	"or put initdb, postgres and psql on PATH")

// Server is a running cluster, which keeps its data and its port over restarts.
type Server struct {
	// Password is in every DSN.
	Password string

	bin, dir, address string
	databases         atomic.Int64
	process           *os.Process
	exited            chan struct{}
}

// Start runs a server until the test ends. Without PostgreSQL it skips the test or, if CI is true, fails it.
func Start(t testing.TB) *Server {
	t.Helper()
	s, err := Launch()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Launch makes a cluster and waits until it answers.
func Launch() (*Server, error) {
	bin, err := programs()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer func() { _ = listener.Close() }()
	s := &Server{Password: rand.Text(), bin: bin, address: listener.Addr().String()}
	if s.dir, err = os.MkdirTemp("", "postgres-test-"); err != nil {
		return nil, err
	}
	if err = errors.Join(s.initialize(), listener.Close()); err == nil {
		err = s.Resume()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Installed reports whether Launch will find PostgreSQL's programs.
func Installed() bool {
	_, err := programs()
	return err == nil
}

func programs() (string, error) {
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		return filepath.Dir(debian[len(debian)-1]), nil
	}
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path), nil
	}
	return "", ErrNotInstalled
}

func (s *Server) initialize() error {
	passwordFile := filepath.Join(s.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(s.Password), 0o600); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := errors.Join(os.Chown(s.dir, nobody, nobody), os.Chown(passwordFile, nobody, nobody)); err != nil {
			return err
		}
	}
	_, err := s.run("initdb", "--pgdata=data", "--username="+user, "--pwfile=password", "--auth=scram-sha-256",
		"--encoding=UTF8", "--no-locale", "--no-sync", "--wal-segsize=4")
	return err
}

// command runs a program as an unprivileged user, which PostgreSQL insists on, and with none of the PG variables.
func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, []string{"LC_ALL=C", "HOME=" + s.dir}, quitWithParent()
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (s *Server) run(program string, args ...string) (string, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := s.command(program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// Resume runs the server again after Stop or Crash, and waits until it answers.
func (s *Server) Resume() error {
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	host, port, _ := strings.Cut(s.address, ":")
	cmd := s.command("postgres", "-D", "data", "-h", host, "-p", port, "-k", "", "-c", "max_connections=200")
	cmd.Stdout, cmd.Stderr = log, log
	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// The kernel signals the child when the thread that started it ends, so that thread is kept.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The log says how it ended.
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	s.process, s.exited = cmd.Process, exited
	for deadline := time.After(startTimeout); ; {
		if _, err = s.SQL("SELECT"); err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		text, _ := os.ReadFile(log.Name()) // It only adds to the error.
		return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, text)
	}
}

// SQL runs a statement as the superuser, outside the databases that NewDatabase makes, and returns its rows.
func (s *Server) SQL(statement string) (string, error) { return s.SQLIn(s.dsn("postgres"), statement) }

// SQLIn is SQL in the database of a DSN.
func (s *Server) SQLIn(dsn, statement string) (string, error) {
	return s.run("psql", "--no-psqlrc", "--tuples-only", "--no-align", "--command="+statement, dsn)
}

// NewDatabase makes an empty database, and returns its DSN.
func (s *Server) NewDatabase() (string, error) {
	name := fmt.Sprint("store", s.databases.Add(1))
	_, err := s.SQL("CREATE DATABASE " + name)
	return s.dsn(name), err
}

func (s *Server) dsn(database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user, s.Password, s.address, database)
}

// Stop shuts the server down cleanly, ending its sessions.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

// Crash ends the server with no checkpoint, so that its next start has to recover.
func (s *Server) Crash() { s.end(syscall.SIGQUIT) }

func (s *Server) end(signal syscall.Signal) {
	if s.process != nil {
		_ = s.process.Signal(signal) // fails only if it has ended already
		<-s.exited
	}
}

// Close ends the server and deletes its files.
func (s *Server) Close() error {
	s.Crash()
	return os.RemoveAll(s.dir)
}
