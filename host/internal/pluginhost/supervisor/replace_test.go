package supervisor

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// spec is a probe whose journal and faults are in a folder of the rig's, such as ".".
func (r *rig) spec(name, folder string, exclusive bool) Spec {
	must(r.t, os.MkdirAll(filepath.Join(r.dir, folder), 0o700))
	spec := probeSpec(name, r.dir)
	spec.Config, _ = json.Marshal(probeConfig{Journal: filepath.Join(r.dir, folder, "journal"), Every: 1 << 50, Exclusive: exclusive, File: filepath.Join(r.dir, name+".pem")})
	return spec
}

func (r *rig) replace(specs ...Spec) ([]Change, error) {
	replacement, err := r.Prepare(r.t.Context(), Set{PluginDir: r.dir, Specs: specs})
	if err != nil {
		return nil, err
	}
	defer replacement.Retire()
	return replacement.Commit(), nil
}

func (r *rig) mustReplace(specs ...Spec) []Change {
	r.t.Helper()
	changes, err := r.replace(specs...)
	must(r.t, err)
	return changes
}

func (r *rig) pids() (pids []int) {
	for _, status := range r.States() {
		pids = append(pids, status.PID)
	}
	return pids
}

func TestReplaceStartsFirstUnlessThePluginIsExclusive(t *testing.T) {
	for exclusive, want := range map[bool]string{false: "a:start a:drain a:stop", true: "a:drain a:stop a:start"} {
		r := newRig(t)
		specs := []Spec{r.spec("a", ".", exclusive), r.spec("b", ".", exclusive)}
		r.mustReplace(specs...)
		before := r.pids()
		if changes := r.mustReplace(specs...); len(changes) > 0 {
			t.Errorf("the same set changed %v", changes)
		}

		file := filepath.Join(r.dir, "a.pem")
		must(t, os.WriteFile(file, []byte("renewed"), 0o600))
		changes := r.mustReplace(specs...)
		if len(changes) != 1 || !slices.Equal(changes[0].Changed, []string{file}) {
			t.Errorf("a renewed file changed %v", changes)
		}
		if got := strings.Join(r.journal()[2:], " "); got != want {
			t.Errorf("exclusive %t: got %s, want %s", exclusive, got, want)
		}
		after := r.pids()
		if alive(before[0]) || after[1] != before[1] {
			t.Errorf("the processes went from %v to %v", before, after)
		}
	}
}

func TestReplaceIsAllOrNothing(t *testing.T) {
	for _, test := range []struct {
		fault, want string
		exclusive   bool
	}{
		{"fail-start", "the disk is on fire", false},
		{"hang-start", "it took more than", false},
		{"panic-start", "out of cheese", true},
		{"hang-start", "it took more than", true},
	} {
		t.Run(test.fault, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.timing.stop = time.Second
			r.mustReplace(r.spec("shared", ".", false), r.spec("alone", ".", true), r.spec("bad", ".", test.exclusive), r.spec("dropped", ".", false))
			before := r.pids()

			r.timing.handOver = 2 * time.Second
			next := []Spec{r.spec("shared", "new", false), r.spec("alone", "new", true), r.spec("added", "new", false), r.spec("bad", "bad", test.exclusive)}
			r.fault("bad/" + test.fault)
			_, err := r.replace(next...)
			if err == nil {
				t.Fatal("the set was accepted")
			}
			wantText(t, err.Error(), `plugin "bad"`, test.want)

			// Only exclusive plugins get new processes, and only if the failure came that late.
			after := r.pids()
			for i, pid := range after {
				if restarted := test.exclusive && (i == 1 || i == 2); len(after) != 4 || !alive(pid) || (pid != before[i]) != restarted {
					t.Fatalf("the processes went from %v to %v", before, after)
				}
			}
			if starts := r.count("alone:start"); (starts == 2) != test.exclusive {
				t.Errorf("the exclusive plugin started %d times with its old config", starts)
			}
			if held, _ := filepath.Glob(filepath.Join(r.sockets.path, "executable*")); len(held) != 4 {
				t.Errorf("the supervisor holds %v", held)
			}
		})
	}
}

func TestReplaceMendsAPluginThatIsDown(t *testing.T) {
	r := newRig(t)
	r.mustReplace(r.spec("a", ".", false))
	r.fault("fail-start")
	crash := func() int {
		_, process := r.allSlots()[0].snapshot()
		process.child.kill(nil)
		return process.child.pid()
	}
	crash()
	eventually(t, "a failed restart", func() bool { return r.States()[0].Restarts > 1 })

	r.mustReplace(r.spec("a", "new", false))
	r.awaitSuccessor(crash()) // with the new config, since the old one can't start
}

func TestStopCutsAReplacementShort(t *testing.T) {
	r := newRig(t)
	r.mustReplace(r.spec("a", ".", true))
	next := r.spec("a", "new", true)
	r.fault("new/hang-start")
	failed := make(chan error)
	go func() {
		_, err := r.replace(next)
		failed <- err
	}()
	eventually(t, "the old process to stop", func() bool { return r.count("a:stop") == 1 })
	r.Stop(context.Background())
	if err := <-failed; err == nil || r.States()[0].State != Stopped {
		t.Errorf("got %v, and %v", err, r.States())
	}
}

func TestAHandleFollowsItsPluginThroughEveryProcess(t *testing.T) {
	r := newRig(t)
	handle, other := r.Handle("a"), r.Handle("b")
	last, _ := handle.Epoch()
	want := func(when string, changed bool) {
		t.Helper()
		epoch, running := handle.Epoch()
		if (epoch != last) != changed || !running || !handle.Enabled() {
			t.Errorf("%s: epoch %d after %d, running %t, enabled %t", when, epoch, last, running, handle.Enabled())
		}
		last = epoch
	}
	r.mustReplace(r.spec("a", ".", false), r.spec("b", ".", false))
	want("once started", true)
	r.mustReplace(r.spec("a", ".", false))
	want("after another's removal", false)
	if _, running := other.Epoch(); running || other.Enabled() {
		t.Error("a plugin that was removed is still there")
	}
	pid := r.pids()[0]
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	r.awaitSuccessor(pid)
	want("after a restart", true)

	replacement, err := r.Prepare(t.Context(), Set{PluginDir: r.dir, Specs: []Spec{r.spec("a", "new", false)}})
	must(t, err)
	want("with two processes", true)
	want("still with two", true)
	replacement.Discard()
	want("after a rollback", true)
	want("later", false)
}

func TestADiscardedPluginLeavesNoFolder(t *testing.T) {
	r := newRig(t)
	old, added := r.spec("old", ".", false), r.spec("added", ".", false)
	r.mustReplace(old)
	replacement, err := r.Prepare(t.Context(), Set{PluginDir: r.dir, Specs: []Spec{r.spec("old", "new", false), added}})
	must(t, err)
	replacement.Discard()
	entries, err := os.ReadDir(filepath.Dir(old.DataDir))
	if err != nil || len(entries) != 1 || entries[0].Name() != "old" || r.Handle("added").Enabled() {
		t.Errorf("the plugins' folders are %v, %v; want the old plugin's alone", entries, err)
	}
}
