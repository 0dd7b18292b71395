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

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

const (
	loadTimeout = 10 * time.Second
	// bootstrapTimeout is the most that the first writes may add to the server's start.
	bootstrapTimeout = 3 * time.Second
	// statusPause bounds the rate of writes if something else keeps undoing them.
	statusPause      = 100 * time.Millisecond
	concurrentWrites = 20
)

// Configurer takes each new configuration, which always has the mandatory objects.
type Configurer func(schemas []*api.FlowSchema, levels []*api.PriorityLevelConfiguration)

// Keeper connects a Configurer to the API.
type Keeper struct {
	client    *client
	logger    hclog.Logger
	configure Configurer
	schemas   *kind[*api.FlowSchema]
	levels    *kind[*api.PriorityLevelConfiguration]

	// publishing keeps an older configuration from overtaking a newer one.
	publishing sync.Mutex
	stale      chan struct{} // has a token when a status may be out of date
	following  sync.Once
	running    context.Context
	stop       context.CancelFunc
	stopped    sync.WaitGroup
}

// New returns a Keeper that has done nothing yet.
func New(access plugin.API, logger hclog.Logger, configure Configurer) *Keeper {
	k := &Keeper{client: newClient(access), logger: logger, configure: configure, stale: make(chan struct{}, 1)}
	k.running, k.stop = context.WithCancel(context.Background())
	k.schemas = newKind(k, "flowschemas", bootstrap.MandatoryFlowSchemas, bootstrap.SuggestedFlowSchemas, resetSchema)
	k.levels = newKind(k, "prioritylevelconfigurations", bootstrap.MandatoryPriorityLevelConfigurations, bootstrap.SuggestedPriorityLevelConfigurations, resetLevel)
	return k
}

func newKind[T object[T]](k *Keeper, resource string, mandatory, suggested []T, resetSpec func(object, builtIn T)) *kind[T] {
	return &kind[T]{mirror: newMirror(k.client, resource, suggested, k.publish), mandatory: mandatory, suggested: suggested, resetSpec: resetSpec}
}

func (k *Keeper) publish() {
	k.publishing.Lock()
	defer k.publishing.Unlock()
	k.configure(k.schemas.effective(k.schemas.mandatory), k.levels.effective(k.levels.mandatory))
	select {
	case k.stale <- struct{}{}:
	default:
	}
}

// Load publishes the stored configuration, so that a process never takes over from another with
// less. If the host has not opened its API yet, no request has been let in either, and the built-in
// objects stand in until Bootstrap.
func (k *Keeper) Load(ctx context.Context) error {
	k.publish()
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	for {
		err := k.list(ctx)
		if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("cannot read the FlowSchemas and priority levels: %w", err)
		case <-time.After(retryPause):
		}
	}
}

func (k *Keeper) list(ctx context.Context) error {
	var lists errgroup.Group
	lists.Go(func() error { return k.schemas.list(ctx) })
	lists.Go(func() error { return k.levels.list(ctx) })
	return lists.Wait()
}

// Bootstrap makes the built-in objects, and follows the API from then on. It fails only if it can't
// read. Writes are left to Repair if need be, so that a broken webhook can't keep the server unready.
func (k *Keeper) Bootstrap(ctx context.Context) error {
	if k.schemas.position() == 0 || k.levels.position() == 0 {
		if err := k.list(ctx); err != nil {
			return err
		}
	}
	hurried, cancel := context.WithTimeout(ctx, bootstrapTimeout)
	defer cancel()
	if err := k.Repair(hurried); err != nil {
		k.logger.Warn("the built-in FlowSchemas and priority levels are not all stored yet", "error", err)
	}
	k.following.Do(func() {
		k.stopped.Go(func() { k.schemas.follow(k.running, k.logger) })
		k.stopped.Go(func() { k.levels.follow(k.running, k.logger) })
		k.stopped.Go(k.keepStatus)
	})
	return nil
}

// Repair restores the built-in objects and every schema's status. It makes no request if all is well.
func (k *Keeper) Repair(ctx context.Context) error {
	var err error
	if writes := slices.Concat(k.levels.repairs(), k.schemas.repairs()); len(writes) > 0 {
		err = errors.Join(perform(ctx, writes), k.list(ctx))
	}
	return errors.Join(err, perform(ctx, k.statusRepairs()))
}

func perform(ctx context.Context, writes []write) error {
	var all errgroup.Group
	all.SetLimit(concurrentWrites)
	for _, write := range writes {
		all.Go(func() error { return write(ctx) })
	}
	return all.Wait()
}

// keepStatus pauses before it looks, which also lets the two watches catch up with each other.
func (k *Keeper) keepStatus() {
	for {
		select {
		case <-k.running.Done():
			return
		case <-k.stale:
		}
		select {
		case <-k.running.Done():
			return
		case <-time.After(statusPause):
		}
		if err := perform(k.running, k.statusRepairs()); err != nil {
			k.logger.Debug("leaving a FlowSchema's status to the next repair", "error", err)
		}
	}
}

// Close ends the watches.
func (k *Keeper) Close() {
	k.stop()
	k.stopped.Wait()
	k.client.transport.CloseIdleConnections()
}
