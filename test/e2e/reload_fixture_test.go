package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/worker"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

type echoConfig struct {
	ServiceCIDRs string `json:"serviceCIDRs"`
	Fail         bool   `json:"fail"`
}

// The test binary plays a plugin when it is run under a plugin's name.
func init() {
	switch filepath.Base(os.Args[0]) {
	case "bulkhead-echo":
		worker.Serve(plugin.Definition[echoConfig, worker.None]{Name: "echo", Start: startEcho})
	case "bulkhead-storage-etcd":
		// It passes every check that can be made while the embedded etcd runs.
		storage.Serve(plugin.Definition[struct{}, storage.Store]{
			Name:  "storage-etcd",
			Store: func(struct{}) string { return "the embedded etcd" },
			Start: func(context.Context, plugin.Env, struct{}) (plugin.Instance[storage.Store], error) {
				return plugin.Instance[storage.Store]{}, errors.New("this build is broken")
			},
		})
	}
}

func startEcho(_ context.Context, env plugin.Env, config echoConfig) (plugin.Instance[worker.None], error) {
	if config.Fail {
		return plugin.Instance[worker.None]{}, errors.New("told to fail")
	}
	say := func(context.Context) error {
		env.Logger.Debug("echo", "cidrs", config.ServiceCIDRs, "prefix", env.StoragePrefix, "user", env.API.User)
		return nil
	}
	return plugin.Instance[worker.None]{Loops: []plugin.Loop{{Name: "say", Interval: 50 * time.Millisecond, Run: say}}}, nil
}

// reloadable is a server with a config file and a plugin folder that the test may change.
type reloadable struct {
	*harness.Bulkhead
	t         *testing.T
	dir, self string
}

func startReloadable(t *testing.T, settings string, variables ...string) *reloadable {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	r := &reloadable{t: t, dir: t.TempDir(), self: self}
	r.install("echo", self)
	r.write("config.yaml", settings)
	r.Bulkhead = harness.StartBulkhead(t, harness.Options{Set: []string{"pluginDir=" + r.dir}, Args: []string{"--config", r.path("config.yaml")}, Env: variables, Controllers: true})
	return r
}

func (r *reloadable) path(name string) string { return filepath.Join(r.dir, name) }

func (r *reloadable) write(name, content string) {
	r.t.Helper()
	// A process forked while the file is open for writing would keep it from being run.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	check(r.t, os.WriteFile(r.path("next"), []byte(content), 0o700))
	check(r.t, os.Rename(r.path("next"), r.path(name)))
}

func (r *reloadable) install(use, target string) {
	r.t.Helper()
	check(r.t, os.Symlink(target, r.path("next")))
	check(r.t, os.Rename(r.path("next"), r.path("bulkhead-"+use)))
}

// reload returns what the command printed.
func (r *reloadable) reload(settings string) string {
	r.t.Helper()
	r.write("config.yaml", settings)
	result, err := r.Run("reload")
	check(r.t, err)
	if result.ExitCode != 0 {
		r.t.Fatalf("reloading %q: %+v", settings, result)
	}
	return result.Stdout
}

func (r *reloadable) rejects(settings, why string) {
	r.t.Helper()
	r.write("config.yaml", settings)
	result, err := r.Run("reload")
	check(r.t, err)
	if result.ExitCode == 0 || !strings.Contains(result.Stderr, why) {
		r.t.Errorf("reloading %q gave %+v, want a failure that says %q", settings, result, why)
	}
}

type pluginStatus struct {
	Name, Use, State, Version string
	PID, Restarts             int
}

// plugins asks `bulkhead status`, without the config file, which may be broken on purpose.
func (r *reloadable) plugins() map[string]pluginStatus {
	r.t.Helper()
	result, err := harness.Command{Program: "bulkhead", Args: []string{"status", "-o", "json", "--data-dir", r.DataDir}}.Run()
	check(r.t, err)
	var status struct{ Plugins []pluginStatus }
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
		r.t.Fatalf("bulkhead status gave %+v: %v", result, err)
	}
	plugins := map[string]pluginStatus{}
	for _, plugin := range status.Plugins {
		plugins[plugin.Name] = plugin
	}
	return plugins
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %q", part, text)
		}
	}
}
