package custom

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// verbatim reads and writes objects just as they are stored.
type verbatim struct{}

func (verbatim) Encode(object runtime.Object) ([]byte, error) {
	return runtime.Encode(unstructured.UnstructuredJSONScheme, object)
}

func (verbatim) Decode(data []byte) (runtime.Object, error) {
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(data)
}

// codec writes objects at the storage version, and reads them from any version at the served one.
type codec struct {
	*Family
	served schema.GroupVersion
}

func (c codec) Encode(object runtime.Object) ([]byte, error) {
	if object.GetObjectKind().GroupVersionKind().GroupVersion() != c.stored {
		converted, err := c.convert(object.DeepCopyObject().(*unstructured.Unstructured), c.stored)
		if err != nil {
			return nil, err
		}
		object = converted
	}
	return verbatim{}.Encode(object)
}

func (c codec) Decode(data []byte) (runtime.Object, error) {
	object, err := c.read(data)
	if err != nil {
		return nil, err
	}
	if object.GroupVersionKind().GroupVersion() == c.served {
		return object, nil
	}
	return c.convert(object, c.served)
}

// read returns an object at the version that it was stored in, under that version's present schema.
func (c codec) read(data []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	if _, err := c.shapes.prune(object, tolerance{dropMalformed: true}); err != nil {
		return nil, err
	}
	if object.Object["metadata"] != nil && object.GetGeneration() < 1 {
		object.SetGeneration(1) // The oldest objects were stored with none.
	}
	c.shapes.Default(object)
	return object, nil
}

// convert may modify object.
func (c codec) convert(object *unstructured.Unstructured, to schema.GroupVersion) (runtime.Object, error) {
	converted, err := c.unsafeConvertor.ConvertToVersion(object, to)
	if err == nil {
		_, err = c.shapes.prune(converted.(*unstructured.Unstructured), tolerance{})
	}
	if err != nil {
		return nil, &store.ConversionError{Cause: err}
	}
	return converted, nil
}

// webhookCodec is the codec of a definition whose conversions are calls.
type webhookCodec struct{ codec }

// DecodeAll implements store.RemoteCodec.
func (c webhookCodec) DecodeAll(values [][]byte) ([]runtime.Object, error) {
	objects := make([]runtime.Object, len(values))
	others := &unstructured.UnstructuredList{}
	var positions []int
	for i, value := range values {
		object, err := c.read(value)
		switch {
		case err != nil: // Its place stays empty.
		case object.GroupVersionKind().GroupVersion() == c.served:
			objects[i] = object
		default:
			others.Items, positions = append(others.Items, *object), append(positions, i)
		}
	}
	if len(positions) == 0 {
		return objects, nil
	}
	others.SetGroupVersionKind(c.stored.WithKind(c.names.ListKind))
	converted, err := c.unsafeConvertor.ConvertToVersion(others, c.served)
	if err != nil {
		return nil, &store.ConversionError{Cause: err}
	}
	for i, object := range converted.(*unstructured.UnstructuredList).Items {
		if _, err := c.shapes.prune(&object, tolerance{}); err != nil {
			return nil, &store.ConversionError{Cause: err}
		}
		objects[positions[i]] = &object
	}
	return objects, nil
}
