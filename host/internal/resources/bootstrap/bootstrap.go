// Package bootstrap creates the objects that every cluster has: the system namespaces, the RBAC
// policy and the system priority classes.
//
// Each hook compares against the host's caches, so a start with nothing missing makes no request.
// It returns only when those caches show what it wrote, because authorization and admission read
// them too. Losing a race to another host is not an error.
package bootstrap

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

const (
	// NamespacesHook names the hook that makes the system namespaces.
	NamespacesHook    = "start-system-namespaces-controller"
	namespaceInterval = time.Minute
)

// Bootstrap holds the hooks.
type Bootstrap struct {
	client          kubernetes.Interface
	logger          hclog.Logger
	namespaces      view
	priorityClasses view
	// rbac is nil if that mode is off.
	rbac *rbacViews
}

// New asks for the informers that the hooks read. factory must be the authorizer's, and not have
// started. rbac is whether that authorization mode is on: without it the policy is not created.
func New(
	client kubernetes.Interface, factory informers.SharedInformerFactory, rbac bool, logger hclog.Logger,
) *Bootstrap {
	b := &Bootstrap{
		client:          client,
		logger:          logger,
		namespaces:      view{factory.Core().V1().Namespaces().Informer()},
		priorityClasses: view{factory.Scheduling().V1().PriorityClasses().Informer()},
	}
	if rbac {
		kinds := factory.Rbac().V1()
		b.rbac = &rbacViews{
			clusterRoles:        view{kinds.ClusterRoles().Informer()},
			clusterRoleBindings: view{kinds.ClusterRoleBindings().Informer()},
			roles:               view{kinds.Roles().Informer()},
			roleBindings:        view{kinds.RoleBindings().Informer()},
		}
	}
	return b
}

// Tasks returns the post-start hooks, under kube-apiserver's names, and the loops that restore
// what is deleted later.
func (b *Bootstrap) Tasks() tasks.Set {
	hooks := []tasks.Hook{{Name: NamespacesHook, GatesReadiness: true, Run: b.startNamespaces}}
	if b.rbac != nil {
		hooks = append(hooks, tasks.Hook{Name: "rbac/bootstrap-roles", GatesReadiness: true, Run: b.ensurePolicy})
	}
	const priorityHook = "scheduling/bootstrap-system-priority-classes"
	hooks = append(hooks, tasks.Hook{Name: priorityHook, GatesReadiness: true, Run: b.ensurePriorityClasses})
	after := []string{NamespacesHook}
	return tasks.Set{Hooks: hooks, Loops: []tasks.Loop{
		{Name: "system-namespaces", Interval: namespaceInterval, After: after, Run: b.keepNamespaces},
		{Name: "legacy-token-tracking", Interval: trackingInterval, After: after, Run: b.keepTrackingDate},
	}}
}

func (b *Bootstrap) keepNamespaces(ctx context.Context) error {
	return b.ensureNamespaces(ctx, metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic,
		corev1.NamespaceNodeLease)
}

// startNamespaces insists only on the namespaces that can't be deleted. The other may have gone
// after a webhook was registered, and a dead webhook must not keep the server unready.
func (b *Bootstrap) startNamespaces(ctx context.Context) error {
	if err := b.keepNamespaces(ctx); err == nil {
		return nil
	}
	return b.ensureNamespaces(ctx, metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic)
}

func (b *Bootstrap) ensureNamespaces(ctx context.Context, names ...string) error {
	var group errgroup.Group
	for _, name := range names {
		group.Go(func() error {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
			return ensure(ctx, b.namespaces, "namespace", namespace, b.client.CoreV1().Namespaces().Create)
		})
	}
	return group.Wait()
}

func (b *Bootstrap) ensurePriorityClasses(ctx context.Context) error {
	var group errgroup.Group
	for _, class := range schedulingv1.SystemPriorityClasses() {
		group.Go(func() error {
			return ensure(ctx, b.priorityClasses, "priority class",
				class, b.client.SchedulingV1().PriorityClasses().Create)
		})
	}
	return group.Wait()
}

// ensure creates an object unless one of its name exists, whatever that one holds.
func ensure[T metav1.Object](
	ctx context.Context, cached view, kind string, object T,
	create func(context.Context, T, metav1.CreateOptions) (T, error),
) error {
	if err := cached.awaitSync(ctx); err != nil {
		return err
	}
	name := cache.MetaObjectToName(object)
	if cached.get(name) != nil {
		return nil
	}
	if _, err := create(ctx, object, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating %s %s: %w", kind, name, err)
	}
	return cached.await(ctx, map[cache.ObjectName]uint64{name: 0})
}
