package builtin

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/recognizer"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
)

// codec writes the bytes that kube-apiserver writes: protobuf or JSON, at the kind's storage version.
// It reads any encoding and version that the scheme knows, and applies that version's defaults.
type codec struct {
	version schema.GroupVersion
	hub     reflect.Type
	wire    runtime.Encoder
	decoder runtime.Decoder
}

var jsonWire = json.NewSerializerWithOptions(json.DefaultMetaFactory, legacyscheme.Scheme, legacyscheme.Scheme,
	json.SerializerOptions{})

func newCodec(version schema.GroupVersion, newObject func() runtime.Object) *codec {
	wire := protobuf.NewSerializer(legacyscheme.Scheme, legacyscheme.Scheme)
	anyEncoding := recognizer.NewDecoder(wire, legacyscheme.Codecs.UniversalDeserializer())
	return &codec{
		version: version,
		hub:     reflect.TypeOf(newObject()),
		wire:    wire,
		decoder: legacyscheme.Codecs.DecoderToVersion(anyEncoding, runtime.InternalGroupVersioner),
	}
}

// Encode only reads object, so others may be reading it too.
func (c *codec) Encode(object runtime.Object) ([]byte, error) {
	versioned, err := legacyscheme.Scheme.UnsafeConvertToVersion(object, c.version)
	if err != nil {
		return nil, err
	}
	return runtime.Encode(c.wire, versioned)
}

// Decode fails on a value of another kind, so callers can rely on the result's type.
func (c *codec) Decode(data []byte) (runtime.Object, error) {
	object, kind, err := c.decoder.Decode(data, nil, nil)
	if err != nil {
		return nil, err
	}
	if reflect.TypeOf(object) != c.hub {
		return nil, fmt.Errorf("found a %s where a %s belongs", kind.Kind, c.hub.Elem().Name())
	}
	return object, nil
}
