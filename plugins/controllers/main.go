// Command bulkhead-controllers does what a control plane needs when it has no controller manager.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/collector"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/election"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/mirror"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/namespaces"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/roles"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/volumes"
	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
	"github.com/bulkhead-project/bulkhead/sdk/worker"
)

func main() {
	worker.Serve(plugin.Definition[config.Config, worker.None]{
		Name:     "controllers",
		Defaults: config.Defaults(),
		Validate: config.Config.Validate,
		Start:    start,
	})
}

const (
	// The host's start has the processor to itself for up to startTimeout.
	startTimeout, readyPause = 5 * time.Second, 50 * time.Millisecond
	reloadPause              = time.Second
)

type backend struct {
	env     plugin.Env
	config  config.Config
	client  *api.Client
	store   mirror.Store
	elector *election.Elector
}

// start asks nothing of the host, and declares no hook, so the server's readiness never waits for it.
func start(_ context.Context, env plugin.Env, settings config.Config) (plugin.Instance[worker.None], error) {
	layout, err := stored.NewLayout(env)
	if err != nil {
		return plugin.Instance[worker.None]{}, err
	}
	identity, err := loadIdentity(env.DataDir)
	if err != nil {
		return plugin.Instance[worker.None]{}, err
	}
	store, err := storage.Dial(env.StorageSocket)
	if err != nil {
		return plugin.Instance[worker.None]{}, err
	}
	b := &backend{env: env, config: settings, client: api.New(env.API)}
	b.store = mirror.Store{Backend: store, Layout: layout, Logger: env.Logger}
	b.elector = election.New(b.client, identity, time.Duration(settings.LeaseDuration), env.Logger)
	return plugin.Instance[worker.None]{
		Tasks: []plugin.Task{kube.Task("run", b.run)},
		Details: func(context.Context) []plugin.Detail {
			return []plugin.Detail{{Name: "state", Value: b.elector.State()}, {Name: "identity", Value: identity}}
		},
		Stop: func(ctx context.Context) error {
			if err := b.elector.Release(ctx); err != nil {
				env.Logger.Info("the Lease is left to expire", "error", err)
			}
			return store.Close()
		},
	}, nil
}

// loadIdentity returns a name that outlasts the process and the host, as long as dir does, so that
// a restart after a kill does not wait for the Lease to expire.
func loadIdentity(dir string) (string, error) {
	path := filepath.Join(dir, "identity")
	if saved, err := os.ReadFile(path); err == nil && strings.TrimSpace(string(saved)) != "" {
		return strings.TrimSpace(string(saved)), nil
	}
	identity := "bulkhead-" + strings.ToLower(rand.Text())
	if err := atomicfile.Write(path, []byte(identity+"\n"), 0o600); err != nil {
		return "", fmt.Errorf("saving the name under which this host holds the Lease: %w", err)
	}
	return identity, nil
}

// run stands for election, and runs the controllers in each term.
func (b *backend) run(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, startTimeout)
	for ready := false; !ready && retry.Sleep(bounded, readyPause); {
		ready = b.client.Get(bounded, "/readyz", nil) == nil
	}
	cancel()
	b.elector.Run(ctx, func(term context.Context) {
		for {
			err := b.control(term)
			if !retry.Sleep(term, reloadPause) {
				return
			}
			b.env.Logger.Warn("reading the store again", "error", err)
		}
	})
}

// control runs the controllers on a new mirror, until ctx ends or the mirror can't be kept.
func (b *backend) control(ctx context.Context) error {
	m := mirror.New()
	m.Subscribe(func(change mirror.Change) {
		o := change.New
		if o != nil && o.Name == election.ManagerLease && o.Namespace == metav1.NamespaceSystem &&
			o.Kind.Group == coordinationv1.GroupName {
			b.elector.Wake()
		}
	})
	controllers := b.controllers(m)
	revision, err := b.store.Load(ctx, m)
	if err != nil {
		return err
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, run := range controllers {
		running.Go(func() { run(ctx) })
	}
	return b.store.Follow(ctx, m, revision)
}

// controllers subscribes those that are switched on, and returns what runs them.
func (b *backend) controllers(m *mirror.Mirror) (runs []func(context.Context)) {
	discovery := api.NewDiscovery(b.client)
	envOf := func(controller string) mirror.Env {
		logger := b.env.Logger.With("controller", controller)
		return mirror.Env{Mirror: m, Store: b.store, Client: b.client, Discovery: discovery, Logger: logger}
	}
	if b.config.GarbageCollection {
		env := envOf("garbageCollection")
		runs = append(runs, collector.New(env).Run, mirror.NewRemotes(env).Run)
	}
	jobs := namespaces.Jobs{Deletion: b.config.NamespaceDeletion, ServiceAccount: b.config.DefaultServiceAccount}
	if b.config.RootCA {
		jobs.CAFile = b.env.Host.CAFile
	}
	runs = append(runs, namespaces.New(envOf("namespaces"), jobs).Run)
	if b.config.ClusterRoleAggregation {
		runs = append(runs, roles.New(envOf("clusterRoleAggregation")).Run)
	}
	if b.config.VolumeProtection {
		runs = append(runs, volumes.New(envOf("volumeProtection")).Run)
	}
	return runs
}
