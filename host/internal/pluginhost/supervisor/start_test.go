package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestStartAndStop(t *testing.T) {
	t.Setenv("BULKHEAD_PLUGINS__OTHER__CONFIG__PASSWORD", "hunter2")
	t.Setenv("TZ", "Etc/UTC")
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), strings.Repeat("long", 30)))
	r := newRig(t)
	spec := probeSpec("first", r.dir)
	must(t, r.Start(t.Context(), spec))
	pids := []int{r.States()[0].PID, r.start("second")}

	if got := r.States()[0]; got.Name != "first" || got.Use != "probe" || got.Version != "1.2.3" || got.State != Running || got.Restarts != 0 {
		t.Errorf("status = %+v", got)
	}
	want := strings.Join([]string{spec.DataDir, r.Handle("storage").Socket, r.APISocket(), "user token host-1 127.0.0.1:6443"}, " ")
	if got := r.detail("env"); got != want {
		t.Errorf("env = %q, want %q", got, want)
	}
	if got := r.detail("variables"); strings.Contains(got, "hunter2") || !strings.Contains(got, "TZ=Etc/UTC") {
		t.Errorf("variables = %q", got)
	}
	for _, dir := range []string{spec.DataDir, r.sockets.path} {
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("%s is not a private directory: %v, %v", dir, info, err)
		}
	}
	if group, _ := syscall.Getpgid(pids[0]); group != pids[0] {
		t.Errorf("process %d is in group %d", pids[0], group)
	}
	wantText(t, fmt.Sprint(r.Start(t.Context(), spec)), "already running")
	must(t, syscall.Kill(pids[0], syscall.SIGINT))
	must(t, syscall.Kill(pids[0], syscall.SIGHUP))

	r.Stop(t.Context())
	wantJournal := []string{"first:start", "second:start", "second:drain", "second:stop", "first:drain", "first:stop"}
	if got := r.journal(); !slices.Equal(got, wantJournal) {
		t.Errorf("journal = %v, want %v", got, wantJournal)
	}
	if slices.ContainsFunc(pids, alive) {
		t.Error("a process outlived Stop")
	}
	if _, err := os.Stat(r.sockets.path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket directory outlived Stop: %v", err)
	}
	if log := r.log.String(); log != "" {
		t.Errorf("an uneventful life logged %q", log)
	}
	wantText(t, fmt.Sprint(r.Start(t.Context(), spec)), "stopping")
}

func TestFailedStartNamesItsCause(t *testing.T) {
	config := func(text string) func(*rig, *Spec) {
		return func(_ *rig, spec *Spec) { spec.Config = []byte(text) }
	}
	file := func(content string) func(*rig, *Spec) {
		return func(r *rig, _ *Spec) { r.install([]byte(content)) }
	}
	for name, c := range map[string]struct {
		arrange func(*rig, *Spec)
		want    string
	}{
		"missing":     {func(_ *rig, spec *Spec) { spec.Use = "absent" }, "there is no bulkhead-absent in "},
		"path as use": {func(_ *rig, spec *Spec) { spec.Use = "../probe" }, "plugins.slot.use must be a plugin's name"},
		"bad key":     {func(_ *rig, spec *Spec) { spec.Name = "a/b" }, "its key under plugins must be"},
		"only on PATH and in the working directory": {func(r *rig, _ *Spec) {
			r.t.Setenv("PATH", r.dir)
			r.t.Chdir(r.dir)
			r.options.PluginDir = ""
		}, "there is no bulkhead-probe in "},
		"not executable": {func(r *rig, _ *Spec) { r.install(nil); must(r.t, os.Chmod(r.probe, 0o600)) }, "is not executable"},
		"not a program":  {file("hello"), "bulkhead-probe: exec format error"},
		"not a plugin":   {file("#!/bin/sh\necho hello\nsleep 60\n"), "is not a plugin for this version of Bulkhead"},
		"other protocol": {file("#!/bin/sh\necho '1|9|unix|none|grpc'\nsleep 60\n"), "incompatible API version"},
		"exits at once":  {file("#!/bin/sh\necho no licence >&2\nexit 3\n"), "(exit status 3): no licence"},
		"silent": {func(r *rig, _ *Spec) {
			r.install([]byte("#!/bin/sh\nsleep 60\n"))
			r.timing.launch = 100 * time.Millisecond
		}, "did not answer within 100ms"},
		"wrong sha256":     {func(_ *rig, spec *Spec) { spec.SHA256 = strings.Repeat("0", 64) }, "but the settings require 0000"},
		"wrong contract":   {func(_ *rig, spec *Spec) { spec.Contracts = []string{"storage"} }, "does not serve the storage contract"},
		"unknown key":      {config(`{"evry":"1s"}`), `plugins.slot.config: unknown key "evry"`},
		"wrong type":       {config(`{"journal":[]}`), "plugins.slot.config: journal: must be a string, not a list"},
		"invalid value":    {config(`{"every":"-1s"}`), "plugins.slot.config: every: must be positive"},
		"start fails":      {func(r *rig, _ *Spec) { r.fault("fail-start") }, "failed to start: the disk is on fire"},
		"start panics":     {func(r *rig, _ *Spec) { r.fault("panic-start") }, "(exit status 2): panic: out of cheese"},
		"start never ends": {func(r *rig, _ *Spec) { r.fault("hang-start"); r.timing.start = 100 * time.Millisecond }, "took more than 100ms"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			spec := probeSpec("slot", r.dir)
			c.arrange(r, &spec)
			message := fmt.Sprint(r.Start(t.Context(), spec))
			wantText(t, message, fmt.Sprintf("plugin %q", spec.Name), c.want)
			if strings.Contains(message, "\n") {
				t.Errorf("the error has several lines: %q", message)
			}
			if left, _ := os.ReadDir(r.sockets.path); len(left) != 1 || len(r.States()) != 0 {
				t.Errorf("the failed start left %v and %v", left, r.States())
			}
		})
	}
}

func TestStopInterruptsAStart(t *testing.T) {
	r := newRig(t)
	r.fault("hang-start")
	result := make(chan error)
	go func() { result <- r.Start(context.Background(), probeSpec("slot", r.dir)) }()
	eventually(t, "the start to begin", func() bool { return r.count("slot:start") == 1 })
	if _, err := os.Lstat(r.Handle("slot").Socket); err == nil {
		t.Error("the socket leads to a process that has not started")
	}
	r.Stop(t.Context())
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("Start = %v", err)
	}
}

func TestStopIsBounded(t *testing.T) {
	r := newRig(t)
	r.timing.drain, r.timing.stop, r.timing.exit = 200*time.Millisecond, 200*time.Millisecond, 200*time.Millisecond
	r.timing.frozenBeats = 1000
	r.fault("hang-drain")
	r.fault("hang-stop")
	pids := []int{r.start("stubborn"), r.start("frozen")}
	freeze(t, pids[1])
	r.Stop(t.Context())
	if slices.ContainsFunc(pids, alive) {
		t.Error("a process outlived Stop")
	}
	wantText(t, r.log.String(), "stubborn: plugin did not drain cleanly", "frozen: plugin did not stop cleanly")
}

func TestCheckStartsNothing(t *testing.T) {
	r := newRig(t)
	spec := probeSpec("slot", r.dir)
	spec.SHA256 = fmt.Sprintf("%X", sha256.Sum256(testBinaryContent(t)))
	_, err := r.Check(t.Context(), spec)
	must(t, err)
	if _, err := os.Stat(spec.DataDir); err == nil || len(r.journal()) != 0 {
		t.Errorf("the check made the data folder, or ran %v", r.journal())
	}
	spec.Config = []byte(`{"every":5}`)
	_, err = r.Check(t.Context(), spec)
	wantText(t, fmt.Sprint(err), `plugins.slot.config: every: "5" is not a duration`)
}

func TestLookUpPrefersPluginDirToTheHostsFolder(t *testing.T) {
	host, err := filepath.EvalSymlinks(testBinary(t))
	must(t, err)
	dir, name := t.TempDir(), filepath.Base(host)
	if got, err := lookUp(name, dir); got != host {
		t.Errorf("lookUp = %q, %v, want %q", got, err, host)
	}
	must(t, os.Symlink(host, filepath.Join(dir, name)))
	if got, err := lookUp(name, dir); got != filepath.Join(dir, name) {
		t.Errorf("lookUp = %q, %v, want the one in %s", got, err, dir)
	}
}

func TestPluginRunByHand(t *testing.T) {
	output, err := exec.Command(newRig(t).probe).CombinedOutput()
	if err == nil {
		t.Error("it exited with 0")
	}
	wantText(t, string(output), "bulkhead-probe 1.2.3 is a Bulkhead plugin", "use: probe")
}
