package builtin

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/registry/rbac/clusterrole"
	"k8s.io/kubernetes/pkg/registry/rbac/clusterrolebinding"
	"k8s.io/kubernetes/pkg/registry/rbac/role"
	"k8s.io/kubernetes/pkg/registry/rbac/rolebinding"
	"k8s.io/kubernetes/pkg/registry/rbac/validation"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

// preventEscalation puts an imported guard before creates and updates, so that nobody grants what
// they do not hold. The guard reads storage, not a cache: a revoked right counts at once.
func preventEscalation[Guard rest.CreaterUpdater](
	b *builder,
	newGuard func(rest.StandardStorage, authorizer.UnconditionalAuthorizer, validation.AuthorizationRuleResolver) Guard,
) func(*catalog.Resource) []*catalog.Resource {
	return func(resource *catalog.Resource) []*catalog.Resource {
		stored := func(prefix string) rest.StandardStorage { return standardStorage{b.objects[prefix], b.table} }
		clusterBindings := clusterrolebinding.NewRegistry(stored("clusterrolebindings"))
		held := validation.NewDefaultRuleResolver(
			role.AuthorizerAdapter{Registry: role.NewRegistry(stored("roles"))},
			rolebinding.AuthorizerAdapter{Registry: rolebinding.NewRegistry(stored("rolebindings"))},
			clusterrole.AuthorizerAdapter{Registry: clusterrole.NewRegistry(stored("clusterroles"))},
			clusterrolebinding.AuthorizerAdapter{Registry: clusterBindings},
		)
		guard := newGuard(standardStorage{resource.Stored, resource.Table}, b.Authorizer, held)
		resource.Create, resource.Update = unnamed(guard), guard
		return nil
	}
}

// standardStorage widens Objects to the interface that the guards ask for. They never watch.
type standardStorage struct {
	*registry.Objects
	rest.TableConvertor
}

// Get reports a missing role under the request's resource, as kube-apiserver does: a binding to one
// is refused with `rolebindings "ROLE" not found`.
func (s standardStorage) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := s.Objects.Get(ctx, name, options)
	if info, ok := request.RequestInfoFrom(ctx); ok && apierrors.IsNotFound(err) {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}, name)
	}
	return object, err
}

func (standardStorage) Watch(context.Context, *internalversion.ListOptions) (watch.Interface, error) {
	return nil, errors.New("an escalation check cannot watch")
}

func (standardStorage) Destroy() {}
