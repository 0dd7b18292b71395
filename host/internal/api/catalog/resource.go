// Package catalog describes what the API serves, as data. The REST verbs, discovery and OpenAPI
// all read the same rows.
package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

// Resource is one resource or subresource at one served version. It serves the verbs whose fields
// are set. Objects cross those fields in their hub form: the internal type, for a built-in kind.
type Resource struct {
	GroupVersion schema.GroupVersion
	// Name is the plural. A subresource carries its parent's.
	Name        string
	Subresource string
	// Kind is what request and response bodies hold. A subresource's may be of another group.
	Kind       schema.GroupVersionKind
	Namespaced bool
	// InOwnNamespace marks a cluster-wide kind whose objects count as lying in the namespace of
	// their own name, both in a parsed path and for admission.
	InOwnNamespace bool

	Singular           string
	ShortNames         []string
	Categories         []string
	StorageVersionHash string

	// Custom is set on what a definition defines. Its hub form is the served version, and only its
	// metadata can be sent as protobuf.
	Custom bool
	// ListKind is set on a custom resource and its status. Their objects are Unstructured.
	ListKind string

	Model *Model
	// New returns an empty object in hub form.
	New func() runtime.Object
	// AlsoAccepts lists further group versions that a request body may be written in.
	AlsoAccepts []schema.GroupVersion
	// KeepsUID exempts creates from having their system metadata wiped: the UID is a precondition.
	KeepsUID bool
	// DocumentsDeleted makes OpenAPI say that DELETE answers with the object rather than a Status.
	DocumentsDeleted bool
	// FieldManager builds the manager on first use and then returns the same one.
	FieldManager func() (*managedfields.FieldManager, error)
	// Table is nil where the Table form is not offered.
	Table rest.TableConvertor

	// Stored serves get straight from storage and, unless this is a subresource, list and watch.
	Stored *registry.Objects
	// Get and List serve objects that are computed rather than stored as they are.
	Get  rest.Getter
	List Lister

	Create CreateFunc
	// Update serves PUT and, where the resource is Patchable, every kind of PATCH.
	Update           rest.Updater
	Delete           rest.GracefulDeleter
	DeleteCollection rest.CollectionDeleter

	// Stream and Connect each serve a whole subresource, with no other verb beside them.
	Stream  Streamer
	Connect rest.Connecter
}

// Lister returns a whole list.
type Lister interface {
	NewList() runtime.Object
	List(ctx context.Context, options *metainternal.ListOptions) (runtime.Object, error)
}

// CreateFunc serves POST. name is the parent's for a subresource, and otherwise empty.
type CreateFunc func(ctx context.Context, name string, object runtime.Object, validate rest.ValidateObjectFunc,
	options *metav1.CreateOptions) (runtime.Object, error)

// Model is the type machinery that a family of kinds shares. It is also admission's ObjectInterfaces.
type Model struct {
	Serializers runtime.NegotiatedSerializer
	Creater     runtime.ObjectCreater
	Typer       runtime.ObjectTyper
	Defaulter   runtime.ObjectDefaulter
	Convertor   runtime.ObjectConvertor
	// UnsafeConvertor's results may share memory with its input.
	UnsafeConvertor runtime.ObjectConvertor
	Equivalents     runtime.EquivalentResourceMapper
	// Parameters reads the options of a Stream or a Connect.
	Parameters runtime.ParameterCodec
}

// GetObjectCreater implements admission.ObjectInterfaces.
func (m *Model) GetObjectCreater() runtime.ObjectCreater { return m.Creater }

// GetObjectTyper implements admission.ObjectInterfaces.
func (m *Model) GetObjectTyper() runtime.ObjectTyper { return m.Typer }

// GetObjectDefaulter implements admission.ObjectInterfaces.
func (m *Model) GetObjectDefaulter() runtime.ObjectDefaulter { return m.Defaulter }

// GetObjectConvertor implements admission.ObjectInterfaces.
func (m *Model) GetObjectConvertor() runtime.ObjectConvertor { return m.Convertor }

// GetEquivalentResourceMapper implements admission.ObjectInterfaces.
func (m *Model) GetEquivalentResourceMapper() runtime.EquivalentResourceMapper { return m.Equivalents }

// Path is the name that discovery shows: "pods" or "pods/status".
func (r *Resource) Path() string {
	if r.Subresource == "" {
		return r.Name
	}
	return r.Name + "/" + r.Subresource
}

// GroupVersionResource names the resource, or a subresource's parent.
func (r *Resource) GroupVersionResource() schema.GroupVersionResource {
	return r.GroupVersion.WithResource(r.Name)
}

// Hub is the group version of the objects that the verb fields take and return.
func (r *Resource) Hub() schema.GroupVersion {
	if r.Custom {
		return r.Kind.GroupVersion()
	}
	return schema.GroupVersion{Group: r.Kind.Group, Version: runtime.APIVersionInternal}
}

// Unstructured reports whether objects are plain maps, which state their own kind.
func (r *Resource) Unstructured() bool { return r.ListKind != "" }

// StorageVersionHash changes when the stored form does, which tells a migrator to rewrite objects.
func StorageVersionHash(kind schema.GroupVersionKind) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s", kind.Group, kind.Version, kind.Kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}

// Patchable reports whether PATCH is served: only what can be read can be patched.
func (r *Resource) Patchable() bool {
	return r.Update != nil && (r.Stored != nil || r.Get != nil)
}

// PatchTypes lists the media types that PATCH takes. A custom resource has no strategic merge,
// whose rules are in Go struct tags.
func (r *Resource) PatchTypes() []string {
	accepted := []string{string(types.JSONPatchType), string(types.MergePatchType)}
	if !r.Custom {
		accepted = append(accepted, string(types.StrategicMergePatchType))
	}
	return append(accepted, string(types.ApplyYAMLPatchType))
}

// Verbs lists the API verbs served, in alphabetical order.
func (r *Resource) Verbs() []string {
	if r.Connect != nil {
		return connectVerbs(r.Connect)
	}
	storedCollection := r.Stored != nil && r.Subresource == ""
	var verbs []string
	for _, verb := range []struct {
		name   string
		served bool
	}{
		{"create", r.Create != nil},
		{"delete", r.Delete != nil},
		{"deletecollection", r.DeleteCollection != nil},
		{"get", r.Stored != nil || r.Get != nil || r.Stream != nil},
		{"list", storedCollection || r.List != nil},
		{"patch", r.Patchable()},
		{"update", r.Update != nil},
		{"watch", storedCollection},
	} {
		if verb.served {
			verbs = append(verbs, verb.name)
		}
	}
	return verbs
}
