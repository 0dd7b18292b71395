package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

// asBulkhead makes the test executable act as the program, which saves linking it a second time.
const asBulkhead = "TEST_AS_BULKHEAD"

// defaultPlugins are those that the default settings run, storage first.
var defaultPlugins = []string{"storage-etcd", "cacher", "controllers", "allocator-bitmap", "flowcontrol", "aggregator"}

// pluginDir holds the real defaultPlugins.
var pluginDir string

func TestMain(m *testing.M) {
	if os.Getenv(asBulkhead) != "" {
		os.Exit(Run(os.Args[1:], Process{Environment: os.Environ(), Stdout: os.Stdout, Stderr: os.Stderr}))
	}
	if err := runWithPlugin(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithPlugin(m *testing.M) (err error) {
	if pluginDir, err = os.MkdirTemp("", "plugins"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(pluginDir) }()
	for _, name := range defaultPlugins {
		build := exec.Command("go", "build", "-o", filepath.Join(pluginDir, "bulkhead-"+name), "../../../plugins/"+name)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building the %s plugin: %w\n%s", name, err, output)
		}
	}
	m.Run()
	return nil
}

// process is one run of the program. stderr may be read once wait has returned.
type process struct {
	*exec.Cmd
	dataDir string
	stdout  *bufio.Reader
	stderr  bytes.Buffer
}

func launch(t *testing.T, dataDir string, arguments ...string) *process {
	t.Helper()
	p := launchWith(t, []string{"BULKHEAD_DATA_DIR=" + dataDir, "BULKHEAD_PLUGIN_DIR=" + pluginDir, "BULKHEAD_LISTEN=127.0.0.1:0"}, arguments...)
	p.dataDir = dataDir
	return p
}

func launchWith(t *testing.T, variables []string, arguments ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	p := &process{Cmd: exec.CommandContext(ctx, os.Args[0], arguments...)}
	p.Env = append([]string{asBulkhead + "=1"}, variables...)
	p.Stderr = &p.stderr
	stdout, err := p.StdoutPipe()
	must(t, err)
	p.stdout = bufio.NewReader(stdout)
	must(t, p.Start())
	t.Cleanup(func() {
		_ = p.Process.Signal(os.Interrupt)
		_ = p.Wait()
		cancel()
	})
	return p
}

// awaitReady returns the line that serve prints.
func (p *process) awaitReady(t *testing.T) string {
	t.Helper()
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		t.Fatalf("serve ended with %v before it was ready:\n%s", p.Wait(), &p.stderr)
	}
	return strings.TrimSpace(line)
}

// wait returns the rest of standard output, and the exit code.
func (p *process) wait() (string, int) {
	var output strings.Builder
	_, _ = p.stdout.WriteTo(&output)
	_ = p.Wait()
	return output.String(), p.ProcessState.ExitCode()
}

func (p *process) client(t *testing.T) *kubernetes.Clientset {
	t.Helper()
	access, err := clientcmd.BuildConfigFromFlags("", datadir.Kubeconfig(p.dataDir))
	must(t, err)
	return kubernetes.NewForConfigOrDie(access)
}

func succeeds(t *testing.T, dataDir string, arguments ...string) string {
	t.Helper()
	p := launch(t, dataDir, arguments...)
	output, code := p.wait()
	if code != 0 {
		t.Fatalf("%v: exit code %d:\n%s", arguments, code, &p.stderr)
	}
	return output
}

func failsWith(t *testing.T, want, dataDir string, arguments ...string) {
	t.Helper()
	p := launch(t, dataDir, arguments...)
	output, code := p.wait()
	if message := p.stderr.String(); code != 1 || output != "" || strings.Count(message, "\n") != 1 || !strings.Contains(message, want) {
		t.Errorf("%v: exit code %d, stdout %q, stderr %q; want 1 and one line with %q", arguments, code, output, message, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
