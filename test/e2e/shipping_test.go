package e2e

import (
	"bufio"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func commandIn(t *testing.T, dir, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(bounded(t), program, args...)
	command.Dir = dir
	// An outer make would pass its own variables down.
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "MAKE") || strings.HasPrefix(entry, "BULKHEAD_")
	})
	return command
}

func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	output, err := commandIn(t, dir, program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func baseNames(t *testing.T, pattern string) (names []string) {
	paths, err := filepath.Glob(pattern)
	check(t, err)
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

// wantServing runs a host from an empty folder, and requires that it runs those plugins, all from below home.
func wantServing(t *testing.T, host, home string, flags []string, plugins ...string) {
	t.Helper()
	dir := t.TempDir()
	server := commandIn(t, dir, host, append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	server.Stderr = t.Output()
	output, err := server.StdoutPipe()
	check(t, err)
	check(t, server.Start())
	defer func() {
		check(t, server.Process.Signal(syscall.SIGTERM))
		check(t, server.Wait())
	}()
	if line, err := bufio.NewReader(output).ReadString('\n'); err != nil || !strings.HasPrefix(line, "export KUBECONFIG=") {
		t.Fatalf("%s printed %q, %v", host, line, err)
	}
	wantContains(t, runIn(t, dir, host, append([]string{"status"}, flags...)...), append(plugins, " is ready ")...)
	var status struct{ Plugins []struct{ PID int } }
	check(t, json.Unmarshal([]byte(runIn(t, dir, host, append([]string{"status", "-o", "json"}, flags...)...)), &status))
	for _, plugin := range status.Plugins {
		if path, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", plugin.PID)); err != nil || !strings.HasPrefix(path, home) {
			t.Errorf("a plugin runs from %s (%v), outside %s", path, err, home)
		}
	}
}

// The checkout is a copy with the executables that are already built, since a build in another folder takes minutes.
func TestInstallAndDistRunWithoutTheCheckout_Slow(t *testing.T) {
	t.Parallel()
	root, err := harness.Root()
	check(t, err)
	checkout, prefix, unpacked := t.TempDir(), filepath.Join(t.TempDir(), "a prefix"), t.TempDir()
	runIn(t, root, "sh", "-c", `cp -R --parents Makefile config.yaml packaging sdk/proto plugins/*/main.go bin/bulkhead* "$0"`, checkout)
	all := []string{"bulkhead"}
	for _, plugin := range strings.Fields(runIn(t, root, "sh", "-c", "ls plugins/*/main.go | cut -d/ -f2")) {
		all = append(all, "bulkhead-"+plugin)
	}
	slices.Sort(all)

	for plugins, want := range map[string]string{"cacher": "needs a storage plugin", "storage-etcd cachr": "there is no plugin cachr"} {
		if output, err := commandIn(t, checkout, "make", "dist", "PLUGINS="+plugins).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("PLUGINS=%q gave %v:\n%s\nwant %q", plugins, err, output, want)
		}
	}
	byDefault := runIn(t, checkout, "make", "-n", "-o", "build", "dist")
	for _, executable := range all[1:] {
		wantContains(t, byDefault, " "+strings.TrimPrefix(executable, "bulkhead-"))
	}
	runIn(t, checkout, "make", "-o", "build", "install", "PREFIX="+prefix)
	runIn(t, checkout, "make", "-o", "build", "dist", "PLUGINS=storage-sqlite cacher", "GZIP_LEVEL=1")
	runIn(t, checkout, "sh", "-c", `cd dist && sha256sum -c *.sha256 && tar -xzf *.tar.gz --strip-components=1 -C "$0"`, unpacked)
	check(t, os.RemoveAll(checkout))

	installed, shipped := filepath.Join(prefix, "bin"), filepath.Join(unpacked, "bin")
	if got := baseNames(t, installed+"/*"); !slices.Equal(got, all) {
		t.Errorf("installed %v, want %v", got, all)
	}
	if got, want := baseNames(t, shipped+"/*"), []string{"bulkhead", "bulkhead-cacher", "bulkhead-storage-sqlite"}; !slices.Equal(got, want) {
		t.Errorf("shipped %v, want %v", got, want)
	}
	for _, name := range all {
		executable, err := elf.Open(filepath.Join(installed, name))
		check(t, err)
		if slices.ContainsFunc(executable.Progs, func(program *elf.Prog) bool { return program.Type == elf.PT_INTERP }) {
			t.Errorf("%s is not static", name)
		}
		check(t, executable.Close())
	}
	wantContains(t, runIn(t, unpacked, "sha256sum", "-c", "SHA256SUMS"), "bin/bulkhead: OK", "bin/bulkhead-cacher: OK", "config.yaml: OK", "bulkhead.service: OK")
	wantContains(t, runIn(t, unpacked, "cat", "bulkhead.service"), "\nKillMode=mixed\n", " --data-dir /var/lib/bulkhead\n")
	wantContains(t, runIn(t, unpacked, "cat", "service.yaml"), "use: storage-sqlite\n", "\ndataDir: /var/lib/bulkhead\n")

	link := filepath.Join(t.TempDir(), "bulkhead")
	check(t, os.Symlink(filepath.Join(installed, "bulkhead"), link))
	wantServing(t, link, installed, nil, "storage-etcd", "allocator-bitmap")
	wantServing(t, filepath.Join(shipped, "bulkhead"), shipped, []string{"--config", filepath.Join(unpacked, "config.yaml")}, "storage-sqlite", "cacher")
}
