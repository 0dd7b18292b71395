package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// resources counts the host's goroutines and descriptors.
func (r *reloadable) resources() (goroutines, descriptors int) {
	r.t.Helper()
	metrics, err := r.Client(harness.Admin).Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(bounded(r.t))
	check(r.t, err)
	match := regexp.MustCompile(`(?m)^go_goroutines (\d+)$`).FindSubmatch(metrics)
	if match == nil {
		r.t.Fatal("the metrics have no go_goroutines")
	}
	goroutines, err = strconv.Atoi(string(match[1]))
	check(r.t, err)
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", r.PID()))
	check(r.t, err)
	return goroutines, len(open)
}

// upgrade puts another file with the same program at a plugin's path: by turns a copy and the original.
func (r *reloadable) upgrade(use string) {
	r.t.Helper()
	original, err := harness.Executable("bulkhead-" + use)
	check(r.t, err)
	duplicate := r.path("copy-of-" + use)
	if _, err := os.Stat(duplicate); err != nil {
		program, err := os.ReadFile(original)
		check(r.t, err)
		r.write("copy-of-"+use, string(program))
	}
	if target, _ := os.Readlink(r.path("bulkhead-" + use)); target == duplicate {
		r.install(use, original)
	} else {
		r.install(use, duplicate)
	}
}

// reloadByRoute returns the new pid of each plugin that changed.
func (r *reloadable) reloadByRoute() (map[string]int, error) {
	body, err := r.Client(harness.Admin).Discovery().RESTClient().Post().AbsPath("/bulkhead/v1/reload").DoRaw(bounded(r.t))
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, body)
	}
	var reloaded struct{ Plugins []pluginStatus }
	err = json.Unmarshal(body, &reloaded)
	pids := map[string]int{}
	for _, plugin := range reloaded.Plugins {
		pids[plugin.Name] = plugin.PID
	}
	return pids, err
}

func TestFiftyReplacementsUnderLoad_Slow(t *testing.T) {
	r := startReloadable(t, "")
	plugins := r.plugins()
	names := slices.Sorted(maps.Keys(plugins))
	traffic := startSteadyTraffic(r)
	goroutines, descriptors := r.resources()

	for round := range 50 {
		replaced := []string{names[round%len(names)]}
		if round%7 == 6 {
			replaced = names
		}
		for _, name := range replaced {
			r.upgrade(plugins[name].Use)
		}
		pids, err := r.reloadByRoute()
		check(t, err)
		if got := slices.Sorted(maps.Keys(pids)); !slices.Equal(got, replaced) {
			t.Fatalf("round %d replaced %v, want %v", round, got, replaced)
		}
		for name, pid := range pids {
			plugin := plugins[name]
			if harness.Alive(plugin.PID) {
				t.Errorf("round %d left the old process of %s", round, name)
			}
			plugin.PID = pid
			plugins[name] = plugin
		}
		if traffic.advance(); t.Failed() {
			t.Fatalf("in round %d, which replaced %v", round, replaced)
		}
	}

	// No plugin has crashed, or been replaced without a report.
	if got := r.plugins(); !maps.Equal(got, plugins) {
		t.Errorf("the plugins are %v, want %v", got, plugins)
	}
	children, err := r.PluginPIDs()
	check(t, err)
	for _, plugin := range plugins {
		if children[plugin.Use] != plugin.PID || len(children) != len(plugins) {
			t.Errorf("the host's children are %v, want those of %v", children, plugins)
		}
	}
	// Requests in flight come and go. A leak of one for each replacement of any plugin is more than this.
	const slack = 6
	eventually(t, fmt.Sprintf("the host is back at %d goroutines and %d descriptors", goroutines, descriptors), func() bool {
		g, d := r.resources()
		return g <= goroutines+slack && d <= descriptors+slack/2
	})
	for line := range strings.Lines(r.Log()) {
		if strings.Contains(line, "cleanly") || strings.Contains(line, "[ERROR]") {
			t.Errorf("the log has %s", line)
		}
	}
}

func TestAFailedSuccessorOfTheEmbeddedEtcdIsRolledBack_Slow(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "plugins: {echo: {use: echo}}")
	startSteadyTraffic(r)
	before := r.plugins()

	r.install("storage-etcd", r.self)
	r.rejects("plugins: {echo: {use: echo, config: {serviceCIDRs: new}}}", "this build is broken")
	after := r.plugins()
	if after["echo"] != before["echo"] || after["storage"].State != "running" {
		t.Errorf("the plugins went from %v to %v", before, after)
	}
	check(t, os.Remove(r.path("bulkhead-storage-etcd")))
	wantContains(t, r.reload("plugins: {echo: {use: echo}}"), "no setting or plugin has changed")
}

func TestReloadKeepsToTheSameEtcdCluster_Slow(t *testing.T) {
	t.Parallel()
	etcd, another := harness.StartEtcd(t), harness.StartEtcd(t)
	on := func(endpoint string) string { return "plugins: {storage: {config: {endpoints: ['" + endpoint + "']}}}" }
	r := startReloadable(t, on(etcd.URL))
	traffic := startSteadyTraffic(r)

	r.rejects("", "leads to the embedded etcd, but the data is in an external etcd")
	r.rejects(on(another.URL), "but the data is in etcd cluster")
	for _, endpoint := range []string{strings.Replace(etcd.URL, "127.0.0.1", "localhost", 1), etcd.URL} {
		wantContains(t, r.reload(on(endpoint)), "replaced plugin storage (config changed)")
		traffic.advance()
	}
}

func TestEveryOptionalPluginIsDisabledAndEnabledUnderLoad(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	plugins := r.plugins()
	traffic := startTraffic(r, false) // Services can't be made while the allocator is away.
	for name := range plugins {
		if name == "storage" {
			continue
		}
		wantContains(t, r.reload("plugins: {"+name+": {enabled: false}}"), "stopped plugin "+name)
		traffic.advance()
		r.wantCode(harness.Admin, "GET", "/readyz", http.StatusOK)
		wantContains(t, r.reload(""), "started plugin "+name)
		traffic.advance()
		r.wantCode(harness.Admin, "GET", "/readyz", http.StatusOK)
	}
	if !harness.Alive(plugins["storage"].PID) {
		t.Error("storage was replaced")
	}
}
