package postgrestest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}

// Standby runs a streaming replica until the test ends. Its application_name is "standby".
func (s *Server) Standby(t testing.TB) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "postgres-test-")
	must(t, err)
	standby := &Server{Password: s.Password, bin: s.bin, dir: dir, address: freeAddress(t)}
	t.Cleanup(func() { must(t, standby.Close()) })
	if os.Geteuid() == 0 {
		must(t, os.Chown(dir, nobody, nobody))
	}
	_, err = standby.run("pg_basebackup", "--pgdata=data", "--checkpoint=fast", "--no-sync", "--write-recovery-conf",
		"--dbname="+s.dsn("postgres")+"&application_name=standby")
	must(t, err)
	must(t, standby.Resume())
	return standby
}

// LaggingStandby makes a standby that has all that is committed now, and never gets more. The result fails over to it.
func (s *Server) LaggingStandby(t testing.TB) (failOver func()) {
	t.Helper()
	standby := s.Standby(t)
	standby.Stop()
	return func() { s.FailOverTo(t, standby) }
}

// FailOverTo crashes the server, and promotes its standby in its place, at the same address.
func (s *Server) FailOverTo(t testing.TB, standby *Server) {
	t.Helper()
	s.Crash()
	standby.Stop()
	data := filepath.Join(s.dir, "data")
	must(t, os.RemoveAll(data))
	must(t, os.Rename(filepath.Join(standby.dir, "data"), data))
	must(t, os.Truncate(filepath.Join(data, "postgresql.auto.conf"), 0)) // It names the primary.
	must(t, s.Resume())
	_, err := s.SQL("SELECT pg_promote()")
	must(t, err)
}

// Dump runs pg_dump on a database. The result puts the dump back in its place with pg_restore.
func (s *Server) Dump(t testing.TB, dsn string) (restore func()) {
	t.Helper()
	file := fmt.Sprint("dump", s.databases.Add(1))
	_, err := s.run("pg_dump", "--format=custom", "--no-sync", "--file="+file, dsn)
	must(t, err)
	return func() {
		t.Helper()
		_, err := s.run("pg_restore", "--clean", "--dbname="+dsn, file)
		must(t, err)
	}
}

// Pooler runs pgbouncer with more lines of settings until the test ends, and returns dsn as it is through that.
// Without pgbouncer it skips the test or, if CI is true, fails it.
func (s *Server) Pooler(t testing.TB, dsn string, settings ...string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("pgbouncer is not installed: install Debian's pgbouncer package")
	}
	must(t, err)
	address := freeAddress(t)
	_, port, _ := strings.Cut(address, ":")
	_, serverPort, _ := strings.Cut(s.address, ":")
	lines := append([]string{
		"[databases]", fmt.Sprintf("* = host=127.0.0.1 port=%s user=%s password=%s", serverPort, user, s.Password),
		"[pgbouncer]", "listen_addr = 127.0.0.1", "listen_port = " + port, "unix_socket_dir =", "auth_type = any",
	}, settings...)
	file := filepath.Join(s.dir, "pgbouncer-"+port+".ini")
	must(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	if os.Geteuid() == 0 {
		must(t, os.Chown(file, nobody, nobody))
	}
	cmd := s.command("", file)
	cmd.Path, cmd.Args[0] = program, program
	runtime.LockOSThread() // The kernel signals the child when this thread ends, which is with the test.
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails only if it has ended already
		_ = cmd.Wait()
	})
	dsn = strings.Replace(dsn, s.address, address, 1)
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(20 * time.Millisecond) {
		if _, err = s.SQLIn(dsn, "SELECT"); err == nil || time.Now().After(deadline) {
			must(t, err)
			return dsn
		}
	}
}

// HoldSnapshot keeps a snapshot of a database open, as pg_dump does, until release.
func (s *Server) HoldSnapshot(dsn string) (release func() error, err error) {
	cmd := s.command("psql", "--no-psqlrc", "--quiet", "--tuples-only", "--set=ON_ERROR_STOP=1", dsn)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: cmd.SysProcAttr.Credential} // It ends with its input.
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	release = func() error { return errors.Join(input.Close(), cmd.Wait()) }
	if _, err = io.WriteString(input, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1;\n"); err == nil {
		_, err = output.Read(make([]byte, 1))
	}
	if err != nil {
		return nil, fmt.Errorf("psql took no snapshot: %w", errors.Join(err, release()))
	}
	return release, nil
}
