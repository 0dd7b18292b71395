package verbs

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/mergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/bulkhead-project/bulkhead/host/internal/api/bodylimits"
	"github.com/bulkhead-project/bulkhead/host/internal/api/changedfields"
)

const maxPatchOperations = 10000

// patchJSON serves JSON patches and merge patches, which both work on the object's JSON text.
func (p *patcher) patchJSON(current runtime.Object) (runtime.Object, error) {
	offer, _ := runtime.SerializerInfoForMediaType(p.Model.Serializers.SupportedMediaTypes(), runtime.ContentTypeJSON)
	text, err := runtime.Encode(p.Model.Serializers.EncoderForVersion(offer.Serializer, p.Kind.GroupVersion()), current)
	if err != nil {
		return nil, err
	}
	edit := p.mergeInto
	if p.kind == types.JSONPatchType {
		edit = p.operateOn
	}
	before := text
	text, problems, err := edit(before)
	if err != nil {
		return nil, err
	}
	if err := bodylimits.Patched(before, text); err != nil {
		return nil, tooLargeOr(err, err)
	}
	object := p.New()
	err = runtime.DecodeInto(p.decoder(offer, p.strictness), text, object)
	if err := p.strictness.judgeDecoding(p.ctx, problems, err); err != nil {
		return nil, invalidResult(string(text), err)
	}
	return object, nil
}

// jsonPatchOp is read only to find unknown and repeated members.
type jsonPatchOp struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	From  string          `json:"from"`
	Value json.RawMessage `json:"value"`
}

func (p *patcher) operateOn(text []byte) (patched []byte, problems []error, err error) {
	if p.strictness.checks() {
		if problems, err = strictjson.UnmarshalStrict(p.data, &[]jsonPatchOp{}); err != nil {
			return nil, nil, undecodablePatch(err)
		}
		for i, problem := range problems {
			problems[i] = fmt.Errorf("json patch %w", problem)
		}
	}
	operations, err := jsonpatch.DecodePatch(p.data)
	if err != nil {
		return nil, nil, apierrors.NewBadRequest(err.Error())
	}
	if len(operations) > maxPatchOperations {
		return nil, nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"The allowed maximum operations in a JSON patch is %d, got %d", maxPatchOperations, len(operations)))
	}
	if err := checkPointers(operations); err != nil {
		return nil, nil, err
	}
	if patched, err = operations.Apply(text); err != nil {
		return nil, nil, unprocessable(err)
	}
	return patched, problems, nil
}

func (p *patcher) mergeInto(text []byte) (patched []byte, problems []error, err error) {
	if p.strictness.checks() {
		if problems, err = strictjson.UnmarshalStrict(p.data, &map[string]any{}); err != nil {
			return nil, nil, undecodablePatch(err)
		}
	}
	patched, err = jsonpatch.MergePatch(text, p.data)
	if errors.Is(err, jsonpatch.ErrBadJSONPatch) {
		err = apierrors.NewBadRequest(err.Error())
	}
	return patched, problems, err
}

// strategicMerge works on the served version, whose struct tags say how each list merges.
func (p *patcher) strategicMerge(current runtime.Object) (runtime.Object, error) {
	patch := map[string]any{}
	problems, err := strictjson.UnmarshalStrict(p.data, &patch)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if !p.strictness.checks() {
		problems = nil
	}
	served, err := p.Model.UnsafeConvertor.ConvertToVersion(current, p.Kind.GroupVersion())
	if err != nil {
		return nil, err
	}
	served, complete := changedfields.Patched(served, patch)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(served)
	if err != nil {
		return nil, err
	}
	if content, err = strategicpatch.StrategicMergeMapPatch(content, patch, served); err != nil {
		return nil, explainMerge(err)
	}
	object, err := p.Model.Creater.New(p.Kind)
	if err != nil {
		return nil, err
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(content, object, p.strictness.checks())
	if err := p.strictness.judgeDecoding(p.ctx, problems, err); err != nil {
		return nil, invalidResult(fmt.Sprintf("%+v", patch), err)
	}
	complete(object)
	p.Model.Defaulter.Default(object)
	return p.Model.UnsafeConvertor.ConvertToVersion(object, p.Hub())
}

func explainMerge(err error) error {
	isOneOf := func(known ...error) bool {
		return slices.ContainsFunc(known, func(candidate error) bool { return errors.Is(err, candidate) })
	}
	switch {
	case isOneOf(mergepatch.ErrNoListOfLists, mergepatch.ErrPatchContentNotMatchRetainKeys):
		return unprocessable(err)
	case isOneOf(mergepatch.ErrBadJSONDoc, mergepatch.ErrUnsupportedStrategicMergePatchFormat,
		mergepatch.ErrBadPatchFormatForRetainKeys, mergepatch.ErrBadPatchFormatForPrimitiveList,
		mergepatch.ErrBadPatchFormatForSetElementOrderList):
		return apierrors.NewBadRequest(err.Error())
	}
	return err
}

func undecodablePatch(cause error) error {
	return badRequest("error decoding patch: %v", cause)
}

func unprocessable(cause error) error {
	return apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "",
		cause.Error(), 0, false)
}

// invalidResult is a patch that applies, but does not leave an object of the kind.
func invalidResult(shown string, cause error) error {
	problem := field.Invalid(field.NewPath("patch"), shown, cause.Error())
	return apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{problem})
}
