package encode

import (
	"context"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metav1beta1 "k8s.io/apimachinery/pkg/apis/meta/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/host/internal/access/audit"
	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// The kinds that a client may ask for in place of a resource's own.
const (
	TableKind        = "Table"
	MetadataKind     = "PartialObjectMetadata"
	MetadataListKind = "PartialObjectMetadataList"
)

// Converts says which of those kinds resource can be shown as.
func Converts(resource *catalog.Resource) respond.Converts {
	return func(mediaType string, as schema.GroupVersionKind) bool {
		if as.Empty() {
			return !resource.Custom || mediaType != runtime.ContentTypeProtobuf
		}
		version := as.GroupVersion()
		if version != metav1.SchemeGroupVersion && version != metav1beta1.SchemeGroupVersion {
			return false
		}
		if as.Kind == TableKind {
			return resource.Table != nil && mediaType != runtime.ContentTypeProtobuf
		}
		return as.Kind == MetadataKind || as.Kind == MetadataListKind
	}
}

// Whole encodes an object or a list in any negotiated media, with nothing reused. table is read
// only if the media asks for a Table.
func Whole(
	ctx context.Context, resource *catalog.Resource, media respond.Media, table *metav1.TableOptions,
	object runtime.Object,
) ([]byte, error) {
	return whole(ctx, resource, media, table, object, false)
}

// Answer is Whole for what answers the request of ctx, whose audit event gets the object as it is shown.
func Answer(
	ctx context.Context, resource *catalog.Resource, media respond.Media, table *metav1.TableOptions,
	object runtime.Object,
) ([]byte, error) {
	return whole(ctx, resource, media, table, object, audit.Recorded(ctx))
}

func whole(
	ctx context.Context, resource *catalog.Resource, media respond.Media, table *metav1.TableOptions,
	object runtime.Object, audited bool,
) ([]byte, error) {
	serializers, version := resource.Model.Serializers, resource.Kind.GroupVersion()
	if _, isStatus := object.(*metav1.Status); !isStatus && !media.As.Empty() {
		var err error
		if object, err = convert(ctx, resource, media.As, table, object); err != nil {
			return nil, err
		}
		serializers, version = metascheme.Codecs, media.As.GroupVersion()
		media.SerializerInfo, _ = runtime.SerializerInfoForMediaType(serializers.SupportedMediaTypes(), media.MediaType)
	}
	if audited {
		audit.Response(ctx, object, version, serializers)
	}
	return runtime.Encode(serializers.EncoderForVersion(media.Encoder(), version), object)
}

func convert(
	ctx context.Context, resource *catalog.Resource, as schema.GroupVersionKind, table *metav1.TableOptions,
	object runtime.Object,
) (runtime.Object, error) {
	list, isList := object.(metav1.ListInterface)
	if _, single := object.(*unstructured.Unstructured); single {
		isList = false // It has a list's methods too.
	}
	switch {
	case as.Kind == TableKind:
		return tableOf(ctx, resource, as.GroupVersion(), table, object)
	case as.Kind == MetadataKind && !isList:
		return metadataOf(object, as.GroupVersion())
	case as.Kind == MetadataListKind && isList:
		return metadataListOf(object, list, as.GroupVersion())
	}
	is := "is a list"
	if !isList {
		is = "is not a list"
	}
	return nil, respond.Failure(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
		fmt.Sprintf("you requested %s, but the requested object %s (%T)", as.Kind, is, object))
}

func metadataOf(object runtime.Object, version schema.GroupVersion) (*metav1.PartialObjectMetadata, error) {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return nil, err
	}
	partial := meta.AsPartialObjectMetadata(metadata)
	partial.SetGroupVersionKind(version.WithKind(MetadataKind))
	return partial, nil
}

func metadataListOf(
	object runtime.Object, list metav1.ListInterface, version schema.GroupVersion,
) (runtime.Object, error) {
	var items []metav1.PartialObjectMetadata
	err := meta.EachListItem(object, func(item runtime.Object) error {
		partial, err := metadataOf(item, version)
		if err == nil {
			items = append(items, *partial)
		}
		return err
	})
	metadata := metav1.ListMeta{
		ResourceVersion: list.GetResourceVersion(), Continue: list.GetContinue(),
		RemainingItemCount: list.GetRemainingItemCount(),
	}
	if version == metav1beta1.SchemeGroupVersion {
		return &metav1beta1.PartialObjectMetadataList{ListMeta: metadata, Items: items}, err
	}
	return &metav1.PartialObjectMetadataList{ListMeta: metadata, Items: items}, err
}

func tableOf(
	ctx context.Context, resource *catalog.Resource, version schema.GroupVersion, options *metav1.TableOptions,
	object runtime.Object,
) (runtime.Object, error) {
	table, err := resource.Table.ConvertToTable(ctx, object, options)
	if err != nil {
		return nil, err
	}
	for i := range table.Rows {
		cell := &table.Rows[i].Object
		switch {
		case options.IncludeObject == metav1.IncludeObject:
			cell.Object, err = resource.Model.Convertor.ConvertToVersion(cell.Object, resource.Kind.GroupVersion())
		case options.IncludeObject == metav1.IncludeNone && !endsInitialEvents(cell.Object):
			cell.Object = nil
		default:
			cell.Object, err = metadataOf(cell.Object, version)
		}
		if err != nil {
			return nil, err
		}
	}
	return table, nil
}

// endsInitialEvents spots the one bookmark whose metadata a client can't do without.
func endsInitialEvents(object runtime.Object) bool {
	metadata, ok := object.(metav1.Object)
	return ok && metadata.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}
