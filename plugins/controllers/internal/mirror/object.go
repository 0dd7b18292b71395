package mirror

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// The kinds that shape the API, which a mirror can find by name.
var (
	Namespace  = schema.GroupKind{Kind: "Namespace"}
	Definition = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	APIService = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

// Object is the little that the controllers need to know of an object. It is never modified.
type Object struct {
	// Key is where the object is stored, unless it is Remote.
	Key             string
	Kind            schema.GroupKind
	Namespace, Name string
	UID             types.UID
	Owners          []metav1.OwnerReference
	// Version is the one in which the object is stored, or was read.
	Version string
	// finalizers are kept only while the object is Deleting.
	finalizers []string
	Deleting   bool
	// Remote marks an object of an extension server.
	Remote bool
	// delegates marks an APIService that names an extension server.
	delegates bool
}

// Summarize keeps what a mirror needs of meta.
func Summarize(key string, kind schema.GroupVersionKind, meta *metav1.ObjectMeta) *Object {
	o := &Object{
		Key: key, Kind: kind.GroupKind(), Version: kind.Version,
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, Owners: meta.OwnerReferences,
	}
	if meta.DeletionTimestamp != nil {
		o.Deleting, o.finalizers = true, meta.Finalizers
	}
	return o
}

// Awaits reports whether the object is being deleted and has the finalizer. A nil one is not.
func (o *Object) Awaits(finalizer string) bool {
	return o != nil && slices.Contains(o.finalizers, finalizer)
}

// CanOwn reports whether an object in the namespace may have this one as its owner.
func (o *Object) CanOwn(namespace string) bool { return o.Namespace == "" || o.Namespace == namespace }

// decode reads a stored value of any kind. It returns nil for one that is no object of the API.
func decode(key string, value []byte) (*Object, error) {
	var meta metav1.ObjectMeta
	kind, err := stored.ReadMetadata(value, &meta)
	if err != nil || meta.UID == "" {
		return nil, err
	}
	o := Summarize(key, schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind), &meta)
	if o.Kind == APIService {
		var service struct {
			Spec struct {
				Service *struct{} `json:"service"`
			} `json:"spec"`
		}
		err = utiljson.Unmarshal(value, &service)
		o.delegates = service.Spec.Service != nil
	}
	return o, err
}
