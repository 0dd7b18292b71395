// Package encode turns objects into the bytes of responses: as themselves, as metadata only or as
// Tables, singly, in lists and in watch events.
//
// In JSON and protobuf, an object has one encoded body that serves in all of those places, with a
// few bytes around it. So a stored value is decoded and encoded once per revision, and a list is
// written by joining bodies.
package encode

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// Form is one representation of a resource's objects in which bodies can be reused. Forms are
// compared by identity.
type Form struct {
	resource *catalog.Resource
	// kind is the resource's own, or a PartialObjectMetadata.
	kind     schema.GroupVersionKind
	protobuf bool
	// objectHead and listHead carry the kind: an opening brace and two members, or the protobuf
	// envelope up to its message.
	objectHead, listHead []byte
	// hasRuns says that the memo kept most of the last long list, so that the next may omit values.
	hasRuns atomic.Bool
}

// NewForm returns the form that writes resource's objects as kind, in JSON or in protobuf.
func NewForm(resource *catalog.Resource, kind schema.GroupVersionKind, protobuf bool) *Form {
	f := &Form{resource: resource, kind: kind, protobuf: protobuf}
	f.objectHead, f.listHead = f.head(kind.Kind), f.head(kind.Kind+"List")
	return f
}

// Field numbers of every list, and of WatchEvent and RawExtension.
const (
	listItem               = 2
	eventType, eventObject = 1, 2
	extensionRaw           = 1
)

var envelopeTail = []byte(stored.EnvelopeTail)

func (f *Form) head(kind string) []byte {
	version := f.kind.GroupVersion().String()
	if f.protobuf {
		return stored.EnvelopeHead(stored.Type{APIVersion: version, Kind: kind})
	}
	members, _ := json.Marshal(metav1.TypeMeta{Kind: kind, APIVersion: version}) // Two strings always encode.
	return append(members[:len(members)-1], ',')
}

// fieldSize is the size of a length-delimited field with its head. All our field numbers fit one byte.
func fieldSize(size int) int { return 1 + protowire.SizeBytes(size) }

// MediaType is the form's Content-Type.
func (f *Form) MediaType() string {
	if f.protobuf {
		return runtime.ContentTypeProtobuf
	}
	return runtime.ContentTypeJSON
}

func (f *Form) metadataOnly() bool { return f.kind != f.resource.Kind }

// bodyHasKind is true where list items name their kind, so that bodies do too.
func (f *Form) bodyHasKind() bool { return f.metadataOnly() || f.resource.Unstructured() }

func (f *Form) entryBody(entry store.Entry) ([]byte, error) {
	object, err := f.resource.Stored.Collection().Object(entry)
	if err != nil {
		return nil, err
	}
	return f.Body(object)
}

// Body returns the body of an object in hub form.
func (f *Form) Body(object runtime.Object) ([]byte, error) {
	if loose, ok := object.(runtime.Unstructured); ok && !f.metadataOnly() {
		return json.Marshal(loose.UnstructuredContent())
	}
	object, err := f.shown(object)
	if err != nil {
		return nil, err
	}
	if !f.protobuf {
		return json.Marshal(object)
	}
	message, ok := object.(interface{ Marshal() ([]byte, error) })
	if !ok {
		return nil, fmt.Errorf("%s has no protobuf encoding", f.kind)
	}
	return message.Marshal()
}

// shown converts an object to what its body holds.
func (f *Form) shown(object runtime.Object) (runtime.Object, error) {
	if f.metadataOnly() {
		return metadataOf(object, f.kind.GroupVersion())
	}
	object, err := f.resource.Model.UnsafeConvertor.ConvertToVersion(object, f.kind.GroupVersion())
	if err == nil {
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	}
	return object, err
}

// AppendObject appends the pieces of a whole object, given its body.
func (f *Form) AppendObject(pieces [][]byte, body []byte) [][]byte {
	switch {
	case f.protobuf:
		bodyHead := stored.AppendFieldHead(nil, stored.MessageField, len(body))
		return append(pieces, f.objectHead, bodyHead, body, envelopeTail)
	case f.bodyHasKind():
		return append(pieces, body)
	}
	// Every body has a metadata member, so the comma that ends the head is followed by one.
	return append(pieces, f.objectHead, body[1:])
}

var (
	newline       = []byte("\n")
	jsonEventTail = []byte("}\n")
	jsonEventHead = map[watch.EventType][]byte{}
)

func init() {
	for _, change := range []watch.EventType{watch.Added, watch.Modified, watch.Deleted, watch.Bookmark, watch.Error} {
		jsonEventHead[change] = []byte(`{"type":"` + change + `","object":`)
	}
}

// Response returns the pieces of a response that holds one object.
func (f *Form) Response(body []byte) [][]byte {
	pieces := f.AppendObject(make([][]byte, 0, 4), body)
	if !f.protobuf {
		pieces = append(pieces, newline)
	}
	return pieces
}

// FrameSize is the length prefix of a protobuf watch event.
const FrameSize = 4

// EventForm encodes a stored value as a whole watch event.
type EventForm struct {
	Form *Form
	Type watch.EventType
}

// Encode returns the framed event.
func (f EventForm) Encode(item storage.Item) ([]byte, error) {
	body, err := f.Form.entryBody(store.Entry{Item: item})
	if err != nil {
		return nil, err
	}
	return bytes.Join(AppendEvent(nil, f.Form.protobuf, f.Type, f.Form.AppendObject(nil, body)), nil), nil
}

// AppendEvent appends the pieces of a watch event, given those of its whole object.
func AppendEvent(pieces [][]byte, protobuf bool, change watch.EventType, object [][]byte) [][]byte {
	if !protobuf {
		return append(append(append(pieces, jsonEventHead[change]), object...), jsonEventTail)
	}
	size := 0
	for _, piece := range object {
		size += len(piece)
	}
	head := make([]byte, FrameSize, 32)
	binary.BigEndian.PutUint32(head, uint32(fieldSize(len(change))+fieldSize(fieldSize(size))))
	head = stored.AppendField(head, eventType, []byte(change))
	head = stored.AppendFieldHead(head, eventObject, fieldSize(size))
	head = stored.AppendFieldHead(head, extensionRaw, size)
	return append(append(pieces, head), object...)
}
