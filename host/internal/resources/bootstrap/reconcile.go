package bootstrap

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/auth/rbac/reconciliation"
)

// reconciler brings one object in line with wanted, by the imported rules.
type reconciler[T any] func(wanted *T, source *cachedOnce[T]) (outcome, error)

type outcome struct {
	// revision is the object's, as it now stands in storage.
	revision uint64
	// withheld means that a change was needed but the object forbids it.
	withheld bool
}

func outcomeOf(object runtime.Object, operation reconciliation.ReconcileOperation, protected bool) (outcome, error) {
	accessor, err := meta.Accessor(object)
	if err != nil {
		return outcome{}, err
	}
	return outcome{
		revision: revisionOf(accessor), withheld: protected && operation != reconciliation.ReconcileNone,
	}, nil
}

// cachedOnce answers the first read of an object from the cache. A second read means that a write
// found the cache stale, so that one goes to the API.
type cachedOnce[T any] struct {
	// object is nil if the cache has none.
	object *T
	used   bool
}

func read[T, Wrapped any](
	source *cachedOnce[T], wrap func(*T) Wrapped, live func(namespace, name string) (Wrapped, error),
	namespace, name string,
) (Wrapped, error) {
	if source.used {
		return live(namespace, name)
	}
	source.used = true
	if source.object == nil {
		var none Wrapped
		return none, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return wrap(source.object), nil
}

type roleClient[T any] struct {
	reconciliation.RuleOwnerModifier
	source *cachedOnce[T]
	wrap   func(*T) reconciliation.RuleOwner
}

func (c roleClient[T]) Get(namespace, name string) (reconciliation.RuleOwner, error) {
	return read(c.source, c.wrap, c.RuleOwnerModifier.Get, namespace, name)
}

func roleReconciler[T any](
	live reconciliation.RuleOwnerModifier, wrap func(*T) reconciliation.RuleOwner,
) reconciler[T] {
	return func(wanted *T, source *cachedOnce[T]) (outcome, error) {
		// The policy's objects are shared, and a client writes to what it sends.
		options := reconciliation.ReconcileRoleOptions{
			Role: wrap(wanted).DeepCopyRuleOwner(), Client: roleClient[T]{live, source, wrap}, Confirm: true,
		}
		result, err := options.Run()
		if err != nil {
			return outcome{}, err
		}
		return outcomeOf(result.Role.GetObject(), result.Operation, result.Protected)
	}
}

type bindingClient[T any] struct {
	reconciliation.RoleBindingModifier
	source *cachedOnce[T]
	wrap   func(*T) reconciliation.RoleBinding
}

func (c bindingClient[T]) Get(namespace, name string) (reconciliation.RoleBinding, error) {
	return read(c.source, c.wrap, c.RoleBindingModifier.Get, namespace, name)
}

func bindingReconciler[T any](
	live reconciliation.RoleBindingModifier, wrap func(*T) reconciliation.RoleBinding,
) reconciler[T] {
	return func(wanted *T, source *cachedOnce[T]) (outcome, error) {
		options := reconciliation.ReconcileRoleBindingOptions{
			RoleBinding: wrap(wanted).DeepCopyRoleBinding(), Client: bindingClient[T]{live, source, wrap},
			Confirm: true,
		}
		result, err := options.Run()
		if err != nil {
			return outcome{}, err
		}
		return outcomeOf(result.RoleBinding.GetObject(), result.Operation, result.Protected)
	}
}
