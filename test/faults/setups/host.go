package setups

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/faults/disk"
	"github.com/bulkhead-project/bulkhead/test/faults/proxy"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// Plugins lists the keys of the plugins that every host runs.
var Plugins = []string{"storage", "cacher", "allocator", "flowcontrol", "aggregator", "controllers"}

// Host is one server of a cluster.
type Host struct {
	*harness.Bulkhead
	Index int
	// Link is its way to an external store.
	Link *proxy.Link
	// Disk and TempDir are set if the set-up's options ask for them.
	Disk    *disk.Disk
	TempDir string

	storagePlugin, configFile string
	settings                  Settings
	admin                     rest.Interface
}

// connect uses the first host's admin.kubeconfig for all, which works only if they share a CA.
func (h *Host) connect() error {
	owner := h.Bulkhead
	if h.Options.KeysOf != nil {
		owner = h.Options.KeysOf
	}
	config, err := owner.AdminConfig()
	if err != nil {
		return err
	}
	config.Host = h.URL
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	h.admin = client.RESTClient()
	return nil
}

// Configure writes the config file: the host's own settings, with changes.
func (h *Host) Configure(changes Settings) error {
	return os.WriteFile(h.configFile, h.settings.With(changes).file(), 0o600)
}

// Reload applies the config file, and waits for the outcome.
func (h *Host) Reload(ctx context.Context) error {
	return h.admin.Post().AbsPath("/bulkhead/v1/reload").Do(ctx).Error()
}

// Readiness returns the answer of /readyz?verbose, and an error unless it is 200.
func (h *Host) Readiness(ctx context.Context) (string, error) {
	report, err := h.admin.Get().AbsPath("/readyz").Param("verbose", "").DoRaw(ctx)
	return string(report), err
}

// Liveness fails unless the advised liveness probe answers 200.
func (h *Host) Liveness(ctx context.Context) error {
	_, err := h.admin.Get().AbsPath("/livez").Param("exclude", "etcd").DoRaw(ctx)
	return err
}

// Status is the part of `bulkhead status` that faults ask for.
type Status struct {
	State   string
	Plugins []struct {
		Name, State string
		PID         int
		Since       time.Time
	}
}

// Status asks the host.
func (h *Host) Status(ctx context.Context) (status Status, err error) {
	body, err := h.admin.Get().AbsPath("/bulkhead/v1/status").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

// Serving returns the pid of each plugin that the host has put in charge.
func (h *Host) Serving(ctx context.Context) (map[string]int, error) {
	status, err := h.Status(ctx)
	pids := map[string]int{}
	for _, plugin := range status.Plugins {
		if plugin.State == "running" {
			pids[plugin.Name] = plugin.PID
		}
	}
	return pids, err
}

// Process returns the plugin's process, even if it is still starting.
func (h *Host) Process(plugin string) (*os.Process, error) {
	program, differs := map[string]string{"storage": h.storagePlugin, "allocator": "allocator-bitmap"}[plugin]
	if !differs {
		program = plugin
	}
	pids, err := h.PluginPIDs()
	if err != nil {
		return nil, err
	}
	if pids[program] == 0 {
		return nil, fmt.Errorf("host %d has no process of %s", h.Index, program)
	}
	return os.FindProcess(pids[program])
}
