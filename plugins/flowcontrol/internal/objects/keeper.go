// Package objects follows the FlowSchemas and PriorityLevelConfigurations in the API, keeps the
// built-in ones there, and writes the schemas' status.
package objects

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"
	api "k8s.io/api/flowcontrol/v1"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	loadTimeout = 10 * time.Second
	// retryPause is the most time between a failed read or watch and the next.
	retryPause = 250 * time.Millisecond
	// bootstrapTimeout is the most that the first writes may add to the server's start.
	bootstrapTimeout = 3 * time.Second
	// statusPause bounds the rate of writes if something else keeps undoing them. It also lets the
	// two watches catch up with each other.
	statusPause      = 100 * time.Millisecond
	concurrentWrites = 20
)

// Configurer takes each new configuration, which always has the mandatory objects.
type Configurer func(schemas []*api.FlowSchema, levels []*api.PriorityLevelConfiguration)

// Keeper connects a Configurer to the API.
type Keeper struct {
	client    *kube.Client
	logger    hclog.Logger
	configure Configurer
	schemas   *kind[*api.FlowSchema]
	levels    *kind[*api.PriorityLevelConfiguration]

	// publishing keeps an older configuration from overtaking a newer one.
	publishing sync.Mutex
	statuses   *kube.Queue[struct{}]
}

// New returns a Keeper that has done nothing yet.
func New(access plugin.API, logger hclog.Logger, configure Configurer) *Keeper {
	client := kube.NewClient(access, "bulkhead-flowcontrol")
	k := &Keeper{client: client, logger: logger, configure: configure}
	k.statuses = kube.NewQueue(k.keepStatus, kube.QueueOptions{})
	k.schemas = newKind(k, "flowschemas", bootstrap.MandatoryFlowSchemas, bootstrap.SuggestedFlowSchemas, resetSchema)
	k.levels = newKind(k, "prioritylevelconfigurations",
		bootstrap.MandatoryPriorityLevelConfigurations, bootstrap.SuggestedPriorityLevelConfigurations, resetLevel)
	return k
}

func (k *Keeper) publish() {
	k.publishing.Lock()
	defer k.publishing.Unlock()
	k.configure(k.schemas.effective(), k.levels.effective())
	k.statuses.AddAfter(struct{}{}, statusPause)
}

// Load publishes the stored configuration, so that a process never takes over from another with
// less. If the host has not opened its API yet, no request has been let in either, and the built-in
// objects stand in until Bootstrap.
func (k *Keeper) Load(ctx context.Context) error {
	k.publish()
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	for {
		err := k.refresh(ctx)
		if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
			return nil
		}
		if !retry.Sleep(ctx, retryPause) {
			return fmt.Errorf("cannot read the FlowSchemas and priority levels: %w", err)
		}
	}
}

func (k *Keeper) refresh(ctx context.Context) error {
	var reads errgroup.Group
	reads.Go(func() error { return k.schemas.Refresh(ctx) })
	reads.Go(func() error { return k.levels.Refresh(ctx) })
	return reads.Wait()
}

// Bootstrap makes the built-in objects. It fails only if it can't read. Writes are left to Repair if
// need be, so that a broken webhook can't keep the server unready.
func (k *Keeper) Bootstrap(ctx context.Context) error {
	if k.schemas.Version() == "" || k.levels.Version() == "" {
		if err := k.refresh(ctx); err != nil {
			return err
		}
	}
	hurried, cancel := context.WithTimeout(ctx, bootstrapTimeout)
	defer cancel()
	if err := k.Repair(hurried); err != nil {
		k.logger.Warn("the built-in FlowSchemas and priority levels are not all stored yet", "error", err)
	}
	return nil
}

// Task follows the API, after Bootstrap.
func (k *Keeper) Task() plugin.Task {
	return kube.Task("priority-and-fairness-config-consumer", k.schemas.Run, k.levels.Run, k.statuses.Run)
}

// Repair restores the built-in objects and every schema's status. It makes no request if all is well.
func (k *Keeper) Repair(ctx context.Context) error {
	var err error
	if writes := slices.Concat(k.levels.repairs(), k.schemas.repairs()); len(writes) > 0 {
		err = errors.Join(perform(ctx, writes), k.refresh(ctx))
	}
	return errors.Join(err, perform(ctx, k.statusRepairs()))
}

// perform passes over a write that lost a race: the change that won will be judged in its turn.
func perform(ctx context.Context, writes []write) error {
	var all errgroup.Group
	all.SetLimit(concurrentWrites)
	for _, write := range writes {
		all.Go(func() error {
			if err := kube.IgnoreOvertaken(write.send(ctx)); err != nil {
				return fmt.Errorf("writing %s: %w", write.path, err)
			}
			return nil
		})
	}
	return all.Wait()
}

func (k *Keeper) keepStatus(ctx context.Context, _ struct{}) error {
	if err := perform(ctx, k.statusRepairs()); err != nil {
		k.logger.Debug("leaving a FlowSchema's status to the next repair", "error", err)
	}
	return nil
}
