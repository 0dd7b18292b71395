package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/worker"
)

// TestMain lets the test binary play a plugin or a host, by the name that it was run under.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "bulkhead-probe":
		serveProbe()
	case "bulkhead-store":
		serveStore()
	case "host":
		runHost()
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	goleak.VerifyTestMain(m)
}

// probeConfig steers the test plugin. It writes each step of its life to Journal, and misbehaves
// while Journal has a sibling file named for the fault.
type probeConfig struct {
	Journal   string          `json:"journal"`
	Every     plugin.Duration `json:"every"`
	Exclusive bool            `json:"exclusive"`
	File      string          `json:"file"`
}

func serveProbe() {
	worker.Serve(plugin.Definition[probeConfig, worker.None]{
		Name:     "probe",
		Version:  "1.2.3",
		Defaults: probeConfig{Every: plugin.Duration(time.Hour)},
		Validate: func(config probeConfig) error {
			if config.Every <= 0 {
				return errors.New("every: must be positive")
			}
			return nil
		},
		Exclusive: func(config probeConfig) bool { return config.Exclusive },
		Files:     func(config probeConfig) []string { return []string{config.File} },
		Start:     startProbe,
	})
}

func startProbe(ctx context.Context, env plugin.Env, config probeConfig) (plugin.Instance[worker.None], error) {
	faulty := func(fault string) bool {
		_, err := os.Stat(filepath.Join(filepath.Dir(config.Journal), fault))
		return err == nil
	}
	step := func(name string) func(context.Context) error {
		return func(context.Context) error {
			journal, err := os.OpenFile(config.Journal, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(journal, "%s:%s\n", env.Name, name)
			switch {
			case faulty("fail-" + name):
				err = errors.New("the disk is on fire")
			case faulty("panic-" + name):
				panic("out of cheese")
			case faulty("hang-" + name):
				time.Sleep(time.Hour)
			}
			return errors.Join(err, journal.Close())
		}
	}
	if err := step("start")(ctx); err != nil {
		return plugin.Instance[worker.None]{}, err
	}

	for faulty("spin") {
		runtime.Gosched()
	}
	for faulty("load") {
		_, _ = os.ReadFile(filepath.Join(filepath.Dir(config.Journal), "bulkhead-probe"))
		time.Sleep(20 * time.Millisecond)
	}
	done := plugin.Working(ctx, "upgrading its tables")
	for faulty("upgrade") {
		time.Sleep(time.Millisecond)
	}
	done()
	for faulty("stall") {
		time.Sleep(time.Millisecond)
	}

	details := []plugin.Detail{
		{Name: "pid", Value: strconv.Itoa(os.Getpid())},
		{Name: "variables", Value: strings.Join(os.Environ(), " ")},
		{Name: "env", Value: strings.Join([]string{env.DataDir, env.StorageSocket, env.API.Socket, env.API.User, env.API.Token, env.Host.ID, env.Host.Address}, " ")},
	}
	if faulty("fork") {
		sleeper := exec.Command("sleep", "60")
		sleeper.Stderr = os.Stderr
		if err := sleeper.Start(); err != nil {
			return plugin.Instance[worker.None]{}, err
		}
		details = append(details, plugin.Detail{Name: "grandchild", Value: strconv.Itoa(sleeper.Process.Pid)})
	}
	if faulty("chatter") {
		env.Logger.Debug("too fine to show")
		env.Logger.Named("inner").Warn("running low", "revision", int64(9007199254740993))
		fmt.Println("printed to stdout")
	}
	answer := prometheus.NewGauge(prometheus.GaugeOpts{Name: "probe_answer", Help: "An answer.", ConstLabels: prometheus.Labels{"plugin": "mine"}})
	answer.Set(42)
	env.Metrics.MustRegister(answer)

	return plugin.Instance[worker.None]{
		Hooks: []plugin.Hook{
			{Name: "optional", Run: step("optional")},
			{Name: "gate", GatesReadiness: true, Run: step("gate")},
			{Name: "last", Run: step("last")},
		},
		Loops:   []plugin.Loop{{Name: "tick", Interval: time.Duration(config.Every), Run: step("tick")}},
		Details: func(context.Context) []plugin.Detail { return details },
		Drain:   step("drain"),
		Stop:    step("stop"),
	}, nil
}

// runHost starts the probe in the folder it is given, prints where, and waits to be killed.
func runHost() {
	s, err := Open(Options{PluginDir: os.Args[1], Logger: hclog.NewNullLogger()})
	if err == nil {
		err = s.Start(context.Background(), probeSpec("probe", os.Args[1]))
	}
	if err != nil {
		panic(err)
	}
	fmt.Println(s.States()[0].PID, s.sockets.path)
	time.Sleep(time.Minute)
	os.Exit(1)
}

func probeSpec(name, dir string) Spec {
	config, _ := json.Marshal(map[string]string{"journal": filepath.Join(dir, "journal")})
	return Spec{Name: name, Use: "probe", Config: config, DataDir: filepath.Join(dir, "data", name)}
}

// rig is a Supervisor whose plugin folder has the probe in it.
type rig struct {
	*Supervisor
	t     *testing.T
	dir   string
	probe string
	tasks *tasks.Runner
	log   *lockedBuffer
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir(), log: &lockedBuffer{}, tasks: tasks.New(hclog.NewNullLogger())}
	r.probe = filepath.Join(r.dir, "bulkhead-probe")
	must(t, os.Symlink(testBinary(t), r.probe))
	var err error
	r.Supervisor, err = Open(Options{
		PluginDir: r.dir, Tasks: r.tasks, HostID: "host-1", HostAddress: "127.0.0.1:6443",
		Identify: func(string) (string, string) { return "user", "token" },
		Logger:   hclog.New(&hclog.LoggerOptions{Output: r.log, Level: hclog.Info}),
	})
	must(t, err)
	t.Cleanup(func() {
		r.Stop(context.Background())
		r.tasks.Stop()
		if t.Failed() {
			t.Log(r.log.String())
		}
	})
	return r
}

// start returns the new process's id.
func (r *rig) start(name string) int {
	r.t.Helper()
	must(r.t, r.Start(r.t.Context(), probeSpec(name, r.dir)))
	states := r.States()
	return states[len(states)-1].PID
}

// awaitSuccessor returns the first slot's status once a process other than pid is in charge.
func (r *rig) awaitSuccessor(pid int) (status Status) {
	r.t.Helper()
	eventually(r.t, "a new process", func() bool {
		status = r.States()[0]
		return status.State == Running && status.PID != pid
	})
	return status
}

// fault makes the probe misbehave until the returned function is called.
func (r *rig) fault(name string) (cure func()) {
	must(r.t, os.WriteFile(filepath.Join(r.dir, name), nil, 0o600))
	return func() { must(r.t, os.Remove(filepath.Join(r.dir, name))) }
}

func (r *rig) journal() []string {
	content, _ := os.ReadFile(filepath.Join(r.dir, "journal"))
	return strings.Fields(string(content))
}

func (r *rig) count(entry string) int {
	return len(slices.DeleteFunc(r.journal(), func(other string) bool { return other != entry }))
}

func (r *rig) detail(name string) string {
	r.t.Helper()
	for _, detail := range r.Status(r.t.Context())[0].Details {
		if detail.Name == name {
			return detail.Value
		}
	}
	r.t.Fatalf("no detail %q", name)
	return ""
}

// install puts a file of its own at the probe's path, as an upgrade would.
func (r *rig) install(content []byte) {
	must(r.t, os.Remove(r.probe))
	// A process forked while the file is open for writing would make it busy.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	must(r.t, os.WriteFile(r.probe, content, 0o700))
}

func testBinary(t *testing.T) string {
	path, err := os.Executable()
	must(t, err)
	return path
}

func testBinaryContent(t *testing.T) []byte {
	content, err := os.ReadFile(testBinary(t))
	must(t, err)
	return content
}

// freeze returns once a child of this process has stopped, which is some time after the signal.
func freeze(t *testing.T, pid int) {
	t.Helper()
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	eventually(t, "the process to stop", func() bool {
		var status syscall.WaitStatus
		changed, _ := syscall.Wait4(pid, &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return changed == pid
	})
}

// alive is false for a zombie too, which a container's first process may never reap.
func alive(pid int) bool {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		return !bytes.Contains(stat, []byte(") Z "))
	}
	return syscall.Kill(pid, 0) == nil
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in %q", part, got)
		}
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
