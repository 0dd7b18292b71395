package verbs

import (
	"errors"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/host/internal/api/bodylimits"
)

// maxSelectorBytes bounds work that is done for each object of a list, and for each event of a
// resource in the feed that all its watchers share.
const maxSelectorBytes = 64 << 10

// measure refuses a body that would cost too much to decode.
func measure(mediaType string, body []byte, assumed schema.GroupVersionKind, creater runtime.ObjectCreater) error {
	switch mediaType {
	case runtime.ContentTypeProtobuf:
		return bodylimits.Protobuf(body, assumed, creater)
	case runtime.ContentTypeYAML:
		return bodylimits.YAML(body)
	}
	return bodylimits.JSON(body)
}

// tooLargeOr is the 413 for a bodylimits.Excess, and otherwise for any other err.
func tooLargeOr(err, otherwise error) error {
	if excess, ok := errors.AsType[bodylimits.Excess](err); ok {
		return apierrors.NewRequestEntityTooLargeError(excess.Error())
	}
	return otherwise
}

func checkPointers(operations jsonpatch.Patch) error {
	for _, operation := range operations {
		// A missing member is for Apply to report.
		path, _ := operation.Path()
		var from string
		if operation["from"] != nil {
			from, _ = operation.From()
		}
		if err := errors.Join(bodylimits.Pointer(path), bodylimits.Pointer(from)); err != nil {
			return tooLargeOr(err, err)
		}
	}
	return nil
}

func (c *call) checkSelectors() error {
	if len(c.r.URL.RawQuery) <= maxSelectorBytes {
		return nil
	}
	query := c.r.URL.Query()
	for _, name := range []string{"labelSelector", "fieldSelector"} {
		if length := len(query.Get(name)); length > maxSelectorBytes {
			return badRequest("%s has %d bytes, and the limit is %d", name, length, maxSelectorBytes)
		}
	}
	return nil
}
