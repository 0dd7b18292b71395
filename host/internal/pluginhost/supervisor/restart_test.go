package supervisor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

func TestOneClientServesThroughACrash(t *testing.T) {
	r := newRig(t)
	r.fault("fork")
	pid := r.start("slot")
	grandchild, err := strconv.Atoi(r.detail("grandchild"))
	must(t, err)
	connection, err := grpc.NewClient("unix://"+r.Handle("slot").Socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer func() { must(t, connection.Close()) }()
	answeredBy := func(pid int) {
		t.Helper()
		response, err := bulkheadv1.NewLifecycleServiceClient(connection).Status(t.Context(), &bulkheadv1.StatusRequest{}, grpc.WaitForReady(true))
		must(t, err)
		if got := response.GetDetails()[0].GetValue(); got != strconv.Itoa(pid) {
			t.Errorf("process %s answered, want %d", got, pid)
		}
	}

	answeredBy(pid)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	status := r.awaitSuccessor(pid)
	answeredBy(status.PID)
	if status.Restarts != 1 || status.LastError != "the process ended (signal: killed)" {
		t.Errorf("status = %+v", status)
	}
	eventually(t, "the plugin's own child to end", func() bool { return !alive(grandchild) })
}

func TestBackOff(t *testing.T) {
	r := newRig(t)
	r.timing.firstBackoff, r.timing.lastBackoff, r.timing.stable = time.Millisecond, 4*time.Millisecond, time.Hour
	pid := r.start("slot")
	cure := r.fault("fail-start")
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "five failed restarts", func() bool { return r.States()[0].Restarts > 5 })
	if got := r.States()[0]; got.State != Restarting || got.PID != 0 || got.LastError != "failed to start: the disk is on fire" {
		t.Errorf("status = %+v", got)
	}
	cure()
	r.awaitSuccessor(pid)
	if got, want := r.backoffs()[:5], []string{"0s", "1ms", "2ms", "4ms", "4ms"}; !slices.Equal(got, want) {
		t.Errorf("waited %v, want %v", got, want)
	}
}

func TestOnlyAStableProcessResetsTheBackOff(t *testing.T) {
	for stable, want := range map[time.Duration][]string{0: {"0s", "0s"}, time.Hour: {"0s", "50ms"}} {
		r := newRig(t)
		r.timing.stable = stable
		pid := r.start("slot")
		for range want {
			must(t, syscall.Kill(pid, syscall.SIGKILL))
			pid = r.awaitSuccessor(pid).PID
		}
		if got := r.backoffs(); !slices.Equal(got, want) {
			t.Errorf("stable after %s: waited %v, want %v", stable, got, want)
		}
	}
}

func (r *rig) backoffs() (waits []string) {
	for _, match := range regexp.MustCompile(`restart_in="?(\w+)`).FindAllStringSubmatch(r.log.String(), -1) {
		waits = append(waits, match[1])
	}
	return waits
}

func TestFrozenPluginIsReplaced(t *testing.T) {
	if worst := time.Duration(defaultTiming.frozenBeats+1) * defaultTiming.beat; worst > 9*time.Second {
		t.Errorf("a freeze may go unnoticed for %s, which leaves no time to restart within 10 s", worst)
	}
	if defaultTiming.stable > time.Duration(defaultTiming.frozenBeats)*defaultTiming.beat {
		t.Error("a plugin that freezes again and again would also wait out a back-off")
	}
	r := newRig(t)
	r.timing.beat, r.timing.frozenBeats, r.timing.query = 20*time.Millisecond, 50, 50*time.Millisecond
	pid := r.start("slot")

	// Pauses that add up to more than the limit are forgiven, so long as it answers in between.
	for range 5 {
		freeze(t, pid)
		time.Sleep(12 * r.timing.beat)
		must(t, syscall.Kill(pid, syscall.SIGCONT))
		eventually(t, "an answer", func() bool { return len(r.Status(t.Context())[0].Details) > 0 })
	}
	if got := r.States()[0]; got.PID != pid {
		t.Fatalf("a slow plugin was replaced: %+v", got)
	}

	freeze(t, pid)
	wantText(t, r.awaitSuccessor(pid).LastError, "killed after 1s without an answer")
	if alive(pid) {
		t.Error("the frozen process is still there")
	}
}

func TestRestartRunsTheAcceptedExecutable(t *testing.T) {
	r := newRig(t)
	r.install(testBinaryContent(t))
	r.timing.stable = 0
	pid := r.start("slot")
	for _, change := range []func(){
		func() { r.install([]byte("#!/bin/sh\nexit 1\n")) },
		func() { must(t, os.Remove(r.probe)) },
	} {
		change()
		must(t, syscall.Kill(pid, syscall.SIGKILL))
		pid = r.awaitSuccessor(pid).PID
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); runtime.GOOS == "linux" && string(name) != "bulkhead-probe\n" {
			t.Errorf("the process is called %q", name)
		}
	}
}

func TestOverwritingDuringABackOffChangesNothing(t *testing.T) {
	r := newRig(t)
	r.install(testBinaryContent(t))
	pid := r.start("slot")
	cure := r.fault("fail-start")
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "a back-off", func() bool { return r.States()[0].Restarts >= 2 })
	must(t, os.WriteFile(r.probe, []byte("#!/bin/sh\nexit 1\n"), 0o700))
	cure()
	r.awaitSuccessor(pid)
}

func TestKilledHostLeavesNothing(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"running": syscall.SIGCONT, "stopped": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			host := &exec.Cmd{Path: testBinary(t), Args: []string{"host", r.dir}, Stderr: os.Stderr}
			output, err := host.StdoutPipe()
			must(t, err)
			must(t, host.Start())
			var pid int
			var sockets string
			if _, err = fmt.Fscan(output, &pid, &sockets); err == nil {
				err = syscall.Kill(pid, signal)
			}
			must(t, host.Process.Kill())
			_ = host.Wait()
			must(t, err)
			eventually(t, "the plugin to end", func() bool { return !alive(pid) })

			lookalike, err := os.MkdirTemp(filepath.Dir(sockets), socketDirPrefix)
			must(t, err)
			newRig(t).Stop(t.Context())
			eventually(t, "the next host to sweep", func() bool {
				_, err := os.Stat(sockets)
				return err != nil
			})
			if _, err := os.Stat(r.sockets.path); err != nil {
				t.Errorf("a live host's directory was swept: %v", err)
			}
			if err := os.Remove(lookalike); err != nil {
				t.Errorf("a directory that is no host's was swept: %v", err)
			}
		})
	}
}

// The lifeline is tested alone, since on Linux the parent-death signal would hide its failure.
func TestPluginExitsWhenItsLifelineCloses(t *testing.T) {
	theirs, ours, err := os.Pipe()
	must(t, err)
	defer closeAll(theirs, ours)
	r := newRig(t)
	probe := exec.CommandContext(t.Context(), r.probe)
	probe.Env = []string{bulkheadv1.CookieVariable + "=" + bulkheadv1.CookieValue, "PLUGIN_UNIX_SOCKET_DIR=" + r.sockets.path}
	probe.ExtraFiles = []*os.File{theirs}
	output, err := probe.StdoutPipe()
	must(t, err)
	must(t, probe.Start())
	var handshake string
	_, err = fmt.Fscan(output, &handshake)
	must(t, err)

	must(t, ours.Close())
	defer time.AfterFunc(30*time.Second, func() { _ = probe.Process.Kill() }).Stop()
	if err := probe.Wait(); probe.ProcessState.ExitCode() != 1 {
		t.Errorf("the plugin ended with %v, want exit status 1", err)
	}
}
