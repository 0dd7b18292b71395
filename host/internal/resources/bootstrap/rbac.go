package bootstrap

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/component-helpers/auth/rbac/reconciliation"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
)

// concurrentWrites is for each kind. It lets storage fold many commits into one disk flush.
const concurrentWrites = 16

type rbacViews struct {
	clusterRoles, clusterRoleBindings, roles, roleBindings view
}

// ensurePolicy adds what the default roles and bindings lack, and takes nothing away. One whose
// autoupdate annotation is "false" is left alone.
func (b *Bootstrap) ensurePolicy(ctx context.Context) error {
	client, namespaces := b.client.RbacV1(), b.client.CoreV1().Namespaces()
	var group errgroup.Group
	group.Go(func() error {
		wanted := slices.Concat(bootstrappolicy.ClusterRoles(), bootstrappolicy.ControllerRoles())
		return reconcileAll(ctx, b, b.rbac.clusterRoles, "cluster role", wanted, roleReconciler(
			reconciliation.ClusterRoleModifier{Client: client.ClusterRoles()},
			func(role *rbacv1.ClusterRole) reconciliation.RuleOwner {
				return reconciliation.ClusterRoleRuleOwner{ClusterRole: role}
			}))
	})
	group.Go(func() error {
		wanted := slices.Concat(bootstrappolicy.ClusterRoleBindings(), bootstrappolicy.ControllerRoleBindings())
		return reconcileAll(ctx, b, b.rbac.clusterRoleBindings, "cluster role binding", wanted, bindingReconciler(
			reconciliation.ClusterRoleBindingClientAdapter{Client: client.ClusterRoleBindings()},
			func(binding *rbacv1.ClusterRoleBinding) reconciliation.RoleBinding {
				return reconciliation.ClusterRoleBindingAdapter{ClusterRoleBinding: binding}
			}))
	})
	group.Go(func() error {
		// Admission delays a create in a namespace that its cache has not seen.
		if err := b.ensureNamespaces(ctx, slices.Collect(maps.Keys(bootstrappolicy.NamespaceRoles()))...); err != nil {
			return err
		}
		group.Go(func() error {
			return reconcileAll(ctx, b, b.rbac.roles, "role", flatten(bootstrappolicy.NamespaceRoles()), roleReconciler(
				reconciliation.RoleModifier{Client: client, NamespaceClient: namespaces},
				func(role *rbacv1.Role) reconciliation.RuleOwner { return reconciliation.RoleRuleOwner{Role: role} }))
		})
		return reconcileAll(ctx, b, b.rbac.roleBindings, "role binding",
			flatten(bootstrappolicy.NamespaceRoleBindings()), bindingReconciler(
				reconciliation.RoleBindingClientAdapter{Client: client, NamespaceClient: namespaces},
				func(binding *rbacv1.RoleBinding) reconciliation.RoleBinding {
					return reconciliation.RoleBindingAdapter{RoleBinding: binding}
				}))
	})
	return group.Wait()
}

func flatten[T any](byNamespace map[string][]T) []T {
	return slices.Concat(slices.Collect(maps.Values(byNamespace))...)
}

// reconcileAll tries every object, even after one has failed, and then waits for the cache.
func reconcileAll[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, b *Bootstrap, cached view, kind string, wanted []T, reconcile reconciler[T]) error {
	if err := cached.awaitSync(ctx); err != nil {
		return err
	}
	var mu sync.Mutex
	revisions := make(map[cache.ObjectName]uint64, len(wanted))
	var group errgroup.Group
	group.SetLimit(concurrentWrites)
	for i := range wanted {
		name := cache.MetaObjectToName(P(&wanted[i]))
		group.Go(func() error {
			existing, _ := cached.get(name).(P)
			source := &cachedOnce[T]{object: existing}
			var result outcome
			err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
				if err = ctx.Err(); err == nil {
					result, err = reconcile(&wanted[i], source)
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("reconciling %s %s: %w", kind, name, err)
			}
			if result.withheld {
				b.logger.Warn("a default "+kind+" differs from the policy, and stays so because its autoupdate "+
					"annotation is false", "name", name.String())
			}
			mu.Lock()
			defer mu.Unlock()
			revisions[name] = result.revision
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return cached.await(ctx, revisions)
}
