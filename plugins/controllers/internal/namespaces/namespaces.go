// Package namespaces furnishes the namespaces that are in use, and empties those that are being deleted.
// One queue serves both, so that nothing is put into a namespace while it is being emptied.
package namespaces

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/mirror"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

// lateWindow is how long after a namespace's end a create that was admitted before it may still commit.
const lateWindow = time.Minute

var (
	namespaces      = api.Builtin("", "namespaces", false)
	serviceAccounts = api.Builtin("", "serviceaccounts", true)
	configMaps      = api.Builtin("", "configmaps", true)
)

// Jobs says which of its jobs the controller does.
type Jobs struct {
	Deletion, ServiceAccount bool
	// CAFile holds the bundle to publish. If it is empty, none is.
	CAFile string
}

// Controller looks after namespaces.
type Controller struct {
	mirror.Env
	Jobs
	queue *kube.Queue[string]

	mu sync.Mutex
	// finalized holds when this controller let go of each namespace, for lateWindow.
	finalized map[string]time.Time
}

// New subscribes to the mirror.
func New(env mirror.Env, jobs Jobs) *Controller {
	c := &Controller{Env: env, Jobs: jobs, finalized: map[string]time.Time{}}
	c.queue = kube.NewQueue(c.reconcile, kube.QueueOptions{Workers: api.Parallelism, Logger: env.Logger})
	env.Mirror.Subscribe(c.observe)
	return c
}

// Run needs a loaded mirror, and works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	if c.CAFile != "" {
		running.Go(func() { c.followBundle(ctx) })
	}
	c.queue.Run(ctx)
	running.Wait()
}

func (c *Controller) observe(change mirror.Change) {
	o := change.Object()
	switch {
	case o.Kind == mirror.Namespace && change.New != nil:
		c.queue.Add(o.Name)
	case o.Namespace == "":
	case o.Kind == schema.GroupKind{Kind: "ServiceAccount"} && o.Name == accountName && change.New == nil,
		o.Kind == schema.GroupKind{Kind: "ConfigMap"} && o.Name == bundleName,
		c.closing(o.Namespace):
		c.queue.Add(o.Namespace)
	}
}

func (c *Controller) closing(name string) bool {
	if namespace := c.Mirror.Named(mirror.Namespace, name); namespace != nil {
		return namespace.Deleting
	}
	return c.justFinalized(name)
}

func (c *Controller) justFinalized(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.finalized[name]) < lateWindow
}

func (c *Controller) setFinalized(name string, finalized bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.finalized, name)
	if finalized {
		maps.DeleteFunc(c.finalized, func(_ string, at time.Time) bool { return time.Since(at) >= lateWindow })
		c.finalized[name] = time.Now()
	}
}

func (c *Controller) reconcile(ctx context.Context, name string) error {
	namespace, err := api.Find[corev1.Namespace](ctx, c.Client, namespaces, "", name)
	switch {
	case err != nil:
		return err
	case namespace == nil && c.justFinalized(name):
		_, err := c.empty(ctx, name, "")
		return err
	case namespace == nil:
		return nil
	case namespace.DeletionTimestamp == nil:
		c.setFinalized(name, false)
		return errors.Join(c.ensureAccount(ctx, name), c.ensureBundle(ctx, name))
	case c.Deletion:
		return c.finish(ctx, namespace)
	}
	return nil
}
