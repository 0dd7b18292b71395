package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// Get returns one object.
func (o *Objects) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	resourceVersion := ""
	if options != nil {
		resourceVersion = options.ResourceVersion
	}
	item, err := o.collection.Get(ctx, request.NamespaceValue(ctx), name, resourceVersion)
	if err != nil {
		return nil, err
	}
	return o.collection.Decode(item)
}

// Query is what list options, which may be nil, ask of the store.
func Query(ctx context.Context, options *metainternal.ListOptions) store.Query {
	query := store.Query{Selector: store.Selector{Namespace: request.NamespaceValue(ctx)}}
	if options != nil {
		query.Labels, query.Fields = options.LabelSelector, options.FieldSelector
		query.ResourceVersion, query.Match = options.ResourceVersion, options.ResourceVersionMatch
		query.Limit, query.Continue = options.Limit, options.Continue
	}
	return query
}

// List returns the selected objects, all in memory at once.
func (o *Objects) List(ctx context.Context, options *metainternal.ListOptions) (runtime.Object, error) {
	listing, err := o.collection.List(Query(ctx, options))
	if err != nil {
		return nil, err
	}
	items := []runtime.Object{}
	metadata, err := listing.Scan(ctx, func(entry store.Entry) error {
		object, err := o.collection.Object(entry)
		items = append(items, object)
		return err
	})
	if err != nil {
		return nil, err
	}
	list := o.NewList()
	accessor, err := meta.ListAccessor(list)
	if err != nil {
		return nil, err
	}
	accessor.SetResourceVersion(metadata.ResourceVersion)
	accessor.SetContinue(metadata.Continue)
	accessor.SetRemainingItemCount(metadata.RemainingItemCount)
	return list, meta.SetList(list, items)
}
