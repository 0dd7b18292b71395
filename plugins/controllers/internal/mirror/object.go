package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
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
	o := &Object{Key: key, Kind: kind.GroupKind(), Version: kind.Version, Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, Owners: meta.OwnerReferences}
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
	read := readJSON
	if envelope, found := bytes.CutPrefix(value, []byte("k8s\x00")); found {
		read, value = readProtobuf, envelope
	}
	kind, meta, err := read(value)
	if err != nil || meta.UID == "" {
		return nil, err
	}
	o := Summarize(key, kind.GroupVersionKind(), &meta)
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

// readJSON stops once it has what it needs, which is usually before a large spec.
func readJSON(value []byte) (kind runtime.TypeMeta, meta metav1.ObjectMeta, err error) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	if first, err := decoder.Token(); err != nil || first != json.Delim('{') {
		return kind, meta, errors.New("it is neither protobuf nor a JSON object")
	}
	missing := map[json.Token]any{"apiVersion": &kind.APIVersion, "kind": &kind.Kind, "metadata": &meta}
	for len(missing) > 0 && decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return kind, meta, err
		}
		target, wanted := missing[name]
		if delete(missing, name); !wanted {
			target = new(json.RawMessage)
		}
		if err := decoder.Decode(target); err != nil {
			return kind, meta, err
		}
	}
	return kind, meta, nil
}

// readProtobuf relies on the metadata being field 1 of every kind.
func readProtobuf(envelope []byte) (kind runtime.TypeMeta, meta metav1.ObjectMeta, err error) {
	const typeField, objectField, metadataField = 1, 2, 1
	if err := kind.Unmarshal(field(envelope, typeField)); err != nil {
		return kind, meta, err
	}
	err = meta.Unmarshal(field(field(envelope, objectField), metadataField))
	return kind, meta, err
}

// field returns the bytes of a message's field, or nil if it has none that is whole.
func field(message []byte, wanted protowire.Number) []byte {
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil
		}
		if number == wanted && wireType == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tag:])
			return value
		}
		message = message[length:]
	}
	return nil
}
