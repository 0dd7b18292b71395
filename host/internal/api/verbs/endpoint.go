package verbs

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/deprecation"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
)

// endpoint is a resource with what serving it has worked out.
type endpoint struct {
	*catalog.Resource
	converts respond.Converts
	// deprecation is the warning for every request, or empty.
	deprecation func() string
	// forms maps formKey to *encode.Form.
	forms sync.Map
	// succession is nil on built-in resources, which never change.
	succession *Succession
}

type formKey struct {
	kind     schema.GroupVersionKind
	protobuf bool
}

// Custom is a resource that is served only until its definition changes. Nothing that was encoded
// for one is ever sent for another.
type Custom struct{ endpoint }

// Succession tells open watches what becomes of a custom resource.
type Succession struct {
	// Superseded ends when the definition has changed or gone.
	Superseded context.Context
	// Successor, called after that, returns what serves the same objects at the same version now.
	// If nothing does, it returns nil and the last revision that watches are owed.
	Successor func() (next *Custom, last int64, err error)
}

// NewCustom readies resource for ServeCustom. Every request is sent the deprecation warning, if there is one.
func NewCustom(resource *catalog.Resource, deprecation string, succession *Succession) *Custom {
	return &Custom{endpoint{
		Resource: resource, converts: encode.Converts(resource), succession: succession,
		deprecation: func() string { return deprecation },
	}}
}

func newBuiltin(resource *catalog.Resource) *endpoint {
	return &endpoint{
		Resource: resource, converts: encode.Converts(resource),
		deprecation: sync.OnceValue(func() string { return deprecationWarning(resource) }),
	}
}

func deprecationWarning(resource *catalog.Resource) string {
	object, err := resource.Model.Creater.New(resource.Kind)
	if err != nil {
		return ""
	}
	object.GetObjectKind().SetGroupVersionKind(resource.Kind)
	major, minor, _ := deprecation.MajorMinor(version.Info())
	if !deprecation.IsDeprecated(object, major, minor) {
		return ""
	}
	return deprecation.WarningMessage(object)
}

// form returns the reusable form of media, or nil if media has to be encoded whole. metadataKind is
// the kind by which a client would ask for metadata only, here.
func (e *endpoint) form(media respond.Media, metadataKind string) *encode.Form {
	key := formKey{kind: e.Kind, protobuf: media.MediaType == runtime.ContentTypeProtobuf}
	switch {
	case media.Pretty, !key.protobuf && media.MediaType != runtime.ContentTypeJSON:
		return nil
	case media.As.Kind == metadataKind && media.As.Version == "v1":
		key.kind = media.As.GroupVersion().WithKind(encode.MetadataKind)
	case !media.As.Empty():
		return nil
	}
	form, ok := e.forms.Load(key)
	if !ok {
		form, _ = e.forms.LoadOrStore(key, encode.NewForm(e.Resource, key.kind, key.protobuf))
	}
	return form.(*encode.Form)
}
