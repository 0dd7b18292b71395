package builtin

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
)

// keepSystemClasses refuses to delete the built-in classes by name. As in kube-apiserver, deleting
// the collection does take them.
func keepSystemClasses(classes *catalog.Resource) []*catalog.Resource {
	classes.Delete = priorityClassDeleter{classes}
	return nil
}

type priorityClassDeleter struct{ classes *catalog.Resource }

func (d priorityClassDeleter) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc,
	options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if slices.Contains(schedulingv1.SystemPriorityClassNames(), name) {
		return nil, false, apierrors.NewForbidden(d.classes.GroupVersionResource().GroupResource(), name,
			errors.New("this is a system priority class and cannot be deleted"))
	}
	return d.classes.Stored.Delete(ctx, name, validate, options)
}
