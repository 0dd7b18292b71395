package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Options say how a Bulkhead differs from the default one.
type Options struct {
	Set  []string // KEY=YAML, each passed with --set
	Args []string // further flags of serve
	Env  []string // KEY=VALUE
	// Controllers leaves the controllers plugin on. Without it the server is as bare as kube-apiserver.
	Controllers bool
	// DataDir, if set, takes the place of a temporary one, and is left to the caller to remove.
	DataDir string
	// KeysOf is a server whose CA and ServiceAccount key this one is to share.
	KeysOf *Bulkhead
	// Program, if set, is the path of another build to serve with.
	Program string
}

// Bulkhead is a `bulkhead serve` with a data directory and a port of its own, both kept over restarts.
// Its clients may be used concurrently; Start, Stop, Kill and Close may not.
type Bulkhead struct {
	Endpoint
	// Options may be changed before the next Start.
	Options Options
	DataDir string

	dir, tokenFile, listen string
	process                *process
}

// StartBulkhead runs a ready Bulkhead until the test ends.
func StartBulkhead(t testing.TB, options Options) *Bulkhead {
	t.Helper()
	b, err := LaunchBulkhead(options)
	if err != nil {
		t.Fatal(err)
	}
	adopt(t, "bulkhead", b)
	return b
}

// LaunchBulkhead starts Bulkhead on an empty data directory and waits until it is ready.
func LaunchBulkhead(options Options) (*Bulkhead, error) {
	dir, err := os.MkdirTemp("", "bulkhead-test-")
	if err != nil {
		return nil, err
	}
	b := &Bulkhead{Options: options, dir: dir, listen: "127.0.0.1:0"}
	b.DataDir = cmp.Or(options.DataDir, filepath.Join(dir, "data"))
	b.tokenFile, err = writeTokenFile(dir)
	if err == nil && options.KeysOf != nil {
		err = copyKeys(options.KeysOf.DataDir, b.DataDir)
	}
	if err == nil {
		err = b.Start()
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Start runs the server again after Stop or Kill, and waits until it is ready.
func (b *Bulkhead) Start() error {
	if b.process != nil && b.process.running() {
		return errors.New("bulkhead is running: call Stop or Kill first")
	}
	path, err := Executable(cmp.Or(os.Getenv(hostVariable), "bulkhead"))
	if err != nil {
		return err
	}
	path = cmp.Or(b.Options.Program, path)
	started, err := startProcess(path, append([]string{"serve"}, b.Flags()...), b.Options.Env, b.logPath())
	if err != nil {
		return err
	}
	b.process = started
	return started.await(b.ready)
}

func (b *Bulkhead) ready() error {
	config, err := b.AdminConfig()
	if err != nil {
		return err
	}
	if err := probeAPI(config, "/readyz"); err != nil {
		return err
	}
	if b.URL == "" {
		b.Endpoint = Endpoint{URL: config.Host, CA: config.CAData}
		b.listen = strings.TrimPrefix(config.Host, "https://")
	}
	return nil
}

// Flags returns the flags that the server runs with.
func (b *Bulkhead) Flags() []string {
	flags := []string{"--data-dir", b.DataDir, "--listen", b.listen, "--set", "authentication.tokenFile=" + strconv.Quote(b.tokenFile)}
	if !b.Options.Controllers {
		flags = append(flags, "--set", "plugins.controllers.enabled=false")
	}
	for _, setting := range b.Options.Set {
		flags = append(flags, "--set", setting)
	}
	return append(flags, b.Options.Args...)
}

// Run runs a bulkhead command that takes serve's flags, such as Run("status"), against this server.
func (b *Bulkhead) Run(args ...string) (Result, error) {
	args = append(args[:len(args):len(args)], b.Flags()...)
	return Command{Program: "bulkhead", Args: args, Env: b.Options.Env, Dir: b.dir}.Run()
}

// Kubectl returns a kubectl command that uses admin.kubeconfig and keeps its caches to this server.
func (b *Bulkhead) Kubectl(args ...string) Command {
	env := []string{"KUBECONFIG=" + b.Kubeconfig(), "HOME=" + b.dir}
	return Command{Program: "tools/kubectl", Args: args, Env: env, Dir: b.dir}
}

// Kubeconfig returns the path of the admin.kubeconfig that the server wrote.
func (b *Bulkhead) Kubeconfig() string { return filepath.Join(b.DataDir, "admin.kubeconfig") }

// AdminConfig returns the client settings in admin.kubeconfig, with client-side rate limits off.
func (b *Bulkhead) AdminConfig() (*rest.Config, error) {
	file, err := clientcmd.LoadFromFile(b.Kubeconfig())
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return config, rest.LoadTLSFiles(config)
}

// PID returns the host's process id.
func (b *Bulkhead) PID() int { return b.process.cmd.Process.Pid }

// PluginPIDs maps the folder name of each running plugin, such as "storage-etcd", to its process id.
// It reads Linux's /proc.
func (b *Bulkhead) PluginPIDs() (map[string]int, error) {
	children, err := childrenOf(b.PID())
	pids := map[string]int{}
	for program, pid := range children {
		if plugin, ok := strings.CutPrefix(program, "bulkhead-"); ok {
			pids[plugin] = pid
		}
	}
	return pids, err
}

// Signal sends the host a signal and does not wait.
func (b *Bulkhead) Signal(signal syscall.Signal) error { return b.process.cmd.Process.Signal(signal) }

// Kill ends the host with SIGKILL. Its plugins are left to notice.
func (b *Bulkhead) Kill() { b.process.kill() }

// Stop ends the host with SIGTERM. It fails unless the host exits with status 0.
func (b *Bulkhead) Stop() error { return b.process.stop() }

// Log returns all that the server and its plugins have printed, over every restart.
func (b *Bulkhead) Log() string { return readLog(b.logPath()) }

func (b *Bulkhead) logPath() string { return filepath.Join(b.dir, "bulkhead.log") }

// Close stops the server if it runs, and deletes its files. It fails if the race detector has reported.
func (b *Bulkhead) Close() error {
	var stopErr error
	if b.process != nil && b.process.running() {
		stopErr = b.Stop()
	}
	raceErr := reportedRace(b.Log())
	// The plugins of a killed host may still be writing their last files.
	deadline := time.Now().Add(stopTimeout)
	for {
		err := os.RemoveAll(b.dir)
		if err == nil || time.Now().After(deadline) {
			return errors.Join(stopErr, raceErr, err)
		}
		time.Sleep(pollInterval)
	}
}

// reportedRace returns the first report in a log. The exit status would miss that of a killed host.
func reportedRace(log string) error {
	_, report, found := strings.Cut(log, "WARNING: DATA RACE\n")
	if !found {
		return nil
	}
	report, _, _ = strings.Cut(report, "\n==================")
	return fmt.Errorf("the race detector reported:\n%s", report)
}
