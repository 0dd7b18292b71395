package custom

import (
	"fmt"
	"io"

	"k8s.io/apiextensions-apiserver/pkg/crdserverscheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
)

var (
	typer = crdserverscheme.NewUnstructuredObjectTyper()
	// mediaTypes need no registered type: they only ever decode into an Unstructured.
	mediaTypes = serializer.NewCodecFactory(runtime.NewScheme()).SupportedMediaTypes()
)

type creater struct{}

func (creater) New(kind schema.GroupVersionKind) (runtime.Object, error) { return blank(kind), nil }

func blank(kind schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object
}

// serializers never convert: a custom resource's hub form is the version that it is served at.
type serializers struct{ shapes *shapes }

func (serializers) SupportedMediaTypes() []runtime.SerializerInfo { return mediaTypes }

func (serializers) EncoderForVersion(wire runtime.Encoder, _ runtime.GroupVersioner) runtime.Encoder {
	return encoder{wire}
}

func (s serializers) DecoderToVersion(wire runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder {
	text, isText := wire.(*json.Serializer)
	return decoder{wire: wire, shapes: s.shapes, strict: isText && text.IsStrict()}
}

type encoder struct{ runtime.Encoder }

func (e encoder) Encode(object runtime.Object, w io.Writer) error {
	if status, ok := object.(*metav1.Status); ok {
		typed := *status
		typed.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
		object = &typed
	}
	return e.Encoder.Encode(object, w)
}

// decoder prunes and defaults a request's object.
type decoder struct {
	wire   runtime.Decoder
	shapes *shapes
	strict bool
}

func (d decoder) Decode(data []byte, assumed *schema.GroupVersionKind,
	into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, ok := into.(*unstructured.Unstructured)
	if !ok {
		return nil, nil, fmt.Errorf("a custom resource can't be decoded into a %T", into)
	}
	object.Object = nil // The body must state its own kind.
	_, kind, err := d.wire.Decode(data, assumed, object)
	strict, onlyStrict := runtime.AsStrictDecodingError(err)
	if err != nil && !onlyStrict {
		return nil, kind, err
	}
	var problems []error
	if onlyStrict {
		problems = strict.Errors()
	}
	unknown, err := d.shapes.prune(object, tolerance{listUnknown: d.strict})
	if err != nil {
		return nil, kind, err
	}
	d.shapes.Default(object)
	for _, path := range unknown {
		problems = append(problems, fmt.Errorf(`unknown field "%s"`, path))
	}
	if len(problems) > 0 {
		return object, kind, runtime.NewStrictDecodingError(problems)
	}
	return object, kind, nil
}
