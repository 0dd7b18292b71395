package supervisor

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

func TestHooksAndLoopsRunInEachProcess(t *testing.T) {
	r := newRig(t)
	r.fault("fail-optional")
	openGate := r.fault("fail-gate")
	spec := probeSpec("slot", r.dir)
	spec.Config = fmt.Appendf(nil, `{"journal":%q,"every":"2ms"}`, r.dir+"/journal")
	must(t, r.Start(t.Context(), spec))
	r.tasks.Start()

	eventually(t, "a retry", func() bool { return r.count("slot:gate") >= 2 })
	if got := r.tasks.Status().Hooks[1]; got.Name != "slot/gate" || !got.HoldsReadiness || got.LastError != "the disk is on fire" {
		t.Errorf("hook = %+v", got)
	}
	if r.count("slot:last")+r.count("slot:tick") > 0 {
		t.Errorf("tasks ran ahead of the gating hook: %v", r.journal())
	}
	openGate()
	must(t, r.tasks.WaitReady(t.Context()))
	eventually(t, "the later hook and the loop", func() bool { return r.count("slot:last") == 1 && r.count("slot:tick") >= 3 })

	pid, gates := r.States()[0].PID, r.count("slot:gate")
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "the hooks to run again", func() bool {
		if !r.tasks.Ready() {
			t.Fatal("the restart made the server unready")
		}
		return r.count("slot:last") == 2
	})
	ticks := r.count("slot:tick")
	eventually(t, "the loop to go on", func() bool { return r.count("slot:tick") > ticks })
	if got := r.count("slot:gate"); got != gates+1 {
		t.Errorf("the hook ran %d times in the new process", got-gates)
	}
	if got := r.tasks.Status().Hooks[0]; got.State == tasks.Succeeded || got.HoldsReadiness {
		t.Errorf("hook = %+v", got)
	}
}

func TestMetrics(t *testing.T) {
	r := newRig(t)
	r.timing.query = time.Second
	pid := r.start("a")
	r.start("b")
	frozen := r.start("frozen")
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	r.awaitSuccessor(pid)
	freeze(t, frozen)
	defer func() { must(t, syscall.Kill(frozen, syscall.SIGCONT)) }()

	must(t, testutil.GatherAndCompare(r.Supervisor, strings.NewReader(`
# HELP bulkhead_plugin_restarts_total Attempts to restart the plugin after it ended or froze.
# TYPE bulkhead_plugin_restarts_total counter
bulkhead_plugin_restarts_total{plugin="a"} 1
bulkhead_plugin_restarts_total{plugin="b"} 0
bulkhead_plugin_restarts_total{plugin="frozen"} 0
# HELP probe_answer An answer.
# TYPE probe_answer gauge
probe_answer{exported_plugin="mine",plugin="a"} 42
probe_answer{exported_plugin="mine",plugin="b"} 42
`), "bulkhead_plugin_restarts_total", "probe_answer"))
}

func TestPluginLogsThroughTheHost(t *testing.T) {
	r := newRig(t)
	r.fault("chatter")
	r.start("slot")
	eventually(t, "both lines", func() bool { return strings.Count(r.log.String(), "\n") >= 2 })
	r.Stop(t.Context())
	wantText(t, r.log.String(), "[WARN]  slot.inner: running low: revision=9007199254740993\n", "[INFO]  slot: printed to stdout\n")
	if strings.Contains(r.log.String(), "too fine") {
		t.Error("a debug line was shown at info")
	}
}

func TestLogWriterJoinsPiecesAndSurvivesOddLines(t *testing.T) {
	var log strings.Builder
	w := newLogWriter(hclog.New(&hclog.LoggerOptions{Output: &log, DisableTime: true}))
	for _, piece := range []string{"ha", "lf\r\n\n", `{"@level":"info","@message":7}` + "\n", "panic: boom\n", "goroutine 1"} {
		_, err := w.Write([]byte(piece))
		must(t, err)
	}
	w.flush()
	want := "[INFO]  half\n" + `[INFO]  {"@level":"info","@message":7}` + "\n[ERROR] panic: boom\n[ERROR] goroutine 1\n"
	if log.String() != want || w.lastWords() != "panic: boom" {
		t.Errorf("logged %q with last words %q, want %q", log.String(), w.lastWords(), want)
	}
}

func TestPromptRestartIsNotDown(t *testing.T) {
	now, longAgo := time.Now(), time.Now().Add(-restartGrace)
	for status, want := range map[*Status]bool{
		{State: Running, Since: longAgo}:    false,
		{State: Restarting, Since: now}:     false,
		{State: Restarting, Since: longAgo}: true,
		{State: Starting, Since: now}:       true,
	} {
		if status.Down() != want {
			t.Errorf("Down = %v for %+v", !want, status)
		}
	}
}
