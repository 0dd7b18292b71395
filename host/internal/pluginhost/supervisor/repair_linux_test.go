package supervisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// privateTemp points TMPDIR at a folder that the test may empty. Its own would be too long for a socket.
func privateTemp(t *testing.T) string {
	t.TempDir() // Later calls use this one's parent, and so stay out of the new TMPDIR.
	top, err := os.MkdirTemp("/tmp", "repair")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(top)) })
	dir := filepath.Join(top, "tmp")
	must(t, os.Mkdir(dir, 0o750))
	t.Setenv("TMPDIR", dir)
	return dir
}

// undisturbed keeps a repair from coming in the middle of damage.
func (d *socketDir) undisturbed(t *testing.T, damage func() error) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	must(t, damage())
}

func answers(socket string) bool {
	connection, err := net.Dial("unix", socket)
	return err == nil && connection.Close() == nil
}

func TestWhateverIsRemovedFromTempComesBack(t *testing.T) {
	temp := privateTemp(t)
	r := newRig(t)
	r.timing.stable = 0
	listeners := make(chan net.Listener, 10)
	must(t, r.ListenAPI(func(listener net.Listener) { listeners <- listener }))
	defer func() {
		for len(listeners) > 0 {
			_ = (<-listeners).Close()
		}
	}()
	pid := r.start("slot")
	for _, pattern := range []string{"*/*.sock", "*/plugin-dir*/*", "*/executable*", "*/api", "*/*", "*", "."} {
		matches, _ := filepath.Glob(filepath.Join(temp, pattern))
		if len(matches) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		r.sockets.undisturbed(t, func() (err error) {
			for _, path := range matches {
				err = errors.Join(err, os.RemoveAll(path))
			}
			return err
		})
		must(t, r.sockets.repair())
		if !answers(r.Handle("slot").Socket) || !answers(r.APISocket()) || r.pids()[0] != pid {
			t.Fatalf("without %s, a socket does not answer or the process was lost: %+v", pattern, r.States())
		}
		must(t, syscall.Kill(pid, syscall.SIGKILL))
		pid = r.awaitSuccessor(pid).PID
	}
	if info, err := os.Stat(temp); err != nil || info.Mode().Perm() != 0o750 {
		t.Errorf("TMPDIR came back as %v, %v", info, err)
	}
	newRig(t).Stop(t.Context())
	if !answers(r.APISocket()) {
		t.Error("the next host swept the repaired directory away")
	}
	r.Stop(t.Context())
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("the stop left %v", left)
	}
}

func TestAPluginIsRestartedIfItsSocketCannotBeRelinked(t *testing.T) {
	privateTemp(t)
	r := newRig(t)
	pid := r.start("slot")
	must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)) // as the kernel does for an executable with capabilities
	defer func() { must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)) }()
	r.sockets.undisturbed(t, func() error { return os.RemoveAll(r.sockets.path) })
	wantText(t, r.awaitSuccessor(pid).LastError, "removed its socket from TMPDIR")
	if !answers(r.Handle("slot").Socket) {
		t.Error("the new process does not answer")
	}
}

func TestSocketsThatCannotBeRepairedAreReported(t *testing.T) {
	temp := privateTemp(t)
	r := newRig(t)
	pid := r.start("slot")
	r.sockets.undisturbed(t, func() error { return errors.Join(os.RemoveAll(temp), os.WriteFile(temp, nil, 0o600)) })
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "the check to fail", func() bool { return r.CheckSockets(t.Context()) != nil })
	wantText(t, r.CheckSockets(t.Context()).Error(), temp, "not a directory", "mend TMPDIR")
	must(t, os.Remove(temp))
	r.awaitSuccessor(pid)
	eventually(t, "the check to pass", func() bool { return r.CheckSockets(t.Context()) == nil })
}

func TestNoSocketIsMadeInADirectoryThatIsNotPrivate(t *testing.T) {
	for name, replace := range map[string]func(path string) error{
		"open to all": func(path string) error { return errors.Join(os.Mkdir(path, 0o700), os.Chmod(path, 0o777)) },
		"a link":      func(path string) error { return os.Symlink(t.TempDir(), path) },
	} {
		privateTemp(t)
		r := newRig(t)
		var told error
		r.mu.Lock()
		r.options.Unsafe = func(err error) { told = err }
		r.mu.Unlock()
		r.sockets.undisturbed(t, func() error { return errors.Join(os.RemoveAll(r.sockets.path), replace(r.sockets.path)) })
		wantText(t, fmt.Sprint(r.Start(t.Context(), probeSpec("slot", r.dir))), "has taken its place")
		r.noteRepair(r.sockets.repair())
		r.mu.Lock()
		if made, _ := os.ReadDir(r.sockets.path); len(made) > 0 || !errors.Is(told, errUsurped) {
			t.Errorf("%s: it holds %v, and the host was told %v", name, made, told)
		}
		r.mu.Unlock()
	}
}

func TestAnOverwrittenExecutableIsReportedAndAFailingStartIsNot_Slow(t *testing.T) {
	r := newRig(t)
	r.install(testBinaryContent(t))
	r.mustReplace(r.spec("a", ".", false), r.spec("b", "b", false))
	r.fault("b/fail-start")
	must(t, syscall.Kill(r.pids()[1], syscall.SIGKILL))
	eventually(t, "b to be down", func() bool { return r.States()[1].Down() })
	must(t, r.CheckExecutables(t.Context()))

	slot := r.allSlots()[0]
	slot.pause()
	slot.process.kill()
	must(t, os.WriteFile(r.probe, []byte("half a progra"), 0o700))
	slot.resume()
	eventually(t, "the check to fail", func() bool { return r.CheckExecutables(t.Context()) != nil })
	wantText(t, r.CheckExecutables(t.Context()).Error(), "plugin a was overwritten", "exec format error")
	r.install(testBinaryContent(t))
	r.mustReplace(r.spec("a", ".", false))
	must(t, r.CheckExecutables(t.Context()))
}
