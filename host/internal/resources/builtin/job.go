package builtin

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/kubernetes/pkg/registry/batch/job"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

// warnOfOrphans tells a client that deletes Jobs without choosing a policy that their pods stay.
func warnOfOrphans(jobs *catalog.Resource) []*catalog.Resource {
	deleter := jobDeleter{jobs.Stored}
	jobs.Delete, jobs.DeleteCollection = deleter, deleter
	return nil
}

type jobDeleter struct{ jobs *registry.Objects }

func (d jobDeleter) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc,
	options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	d.warn(ctx, options)
	return d.jobs.Delete(ctx, name, validate, options)
}

func (d jobDeleter) DeleteCollection(ctx context.Context, validate rest.ValidateObjectFunc,
	options *metav1.DeleteOptions, selection *internalversion.ListOptions) (runtime.Object, error) {
	d.warn(ctx, options)
	return d.jobs.DeleteCollection(ctx, validate, options, selection)
}

func (jobDeleter) warn(ctx context.Context, options *metav1.DeleteOptions) {
	//nolint:staticcheck // Clients still send orphanDependents.
	chosen := options == nil || options.PropagationPolicy != nil || options.OrphanDependents != nil
	if !chosen && job.Strategy.DefaultGarbageCollectionPolicy(ctx) == rest.OrphanDependents {
		warning.AddWarning(ctx, "", "child pods are preserved by default when jobs are deleted; "+
			"set propagationPolicy=Background to remove them or set propagationPolicy=Orphan to suppress this warning")
	}
}
