package verbs

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/bulkhead-project/bulkhead/host/internal/access/audit"
	"github.com/bulkhead-project/bulkhead/host/internal/api/bodylimits"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// patcher applies one request's patch. It is applied afresh to the newest object on each try, so it
// conflicts only if it names a resourceVersion itself.
type patcher struct {
	*call
	kind       types.PatchType
	data       []byte
	options    metav1.PatchOptions
	strictness strictness
	fields     *managedfields.FieldManager
}

func (c *call) patch() error {
	contentType, _, _ := strings.Cut(c.r.Header.Get("Content-Type"), ";")
	if accepted := c.PatchTypes(); !slices.Contains(accepted, contentType) {
		return respond.UnsupportedMediaType(accepted)
	}
	p := patcher{call: c, kind: types.PatchType(contentType)}
	var err error
	if p.data, err = c.readBody(); err != nil {
		return err
	}
	if err := c.parameters(&p.options); err != nil {
		return err
	}
	if err := invalidOptions("PatchOptions", metavalidation.ValidatePatchOptions(&p.options, p.kind)); err != nil {
		return err
	}
	if err := p.checkSyntax(); err != nil {
		return err
	}
	audit.Patch(c.ctx, p.data)
	p.strictness = strictness(p.options.FieldValidation)
	if p.fields, err = c.FieldManager(); err != nil {
		return err
	}
	r := replacement{
		call: c, next: p.next, apply: p.kind == types.ApplyYAMLPatchType,
		options: metav1.UpdateOptions{
			DryRun: p.options.DryRun, FieldManager: p.options.FieldManager, FieldValidation: p.options.FieldValidation,
		},
	}
	return r.write()
}

func (p *patcher) checkSyntax() error {
	if p.kind == types.ApplyYAMLPatchType {
		err := bodylimits.YAML(p.data)
		if err != nil && yaml.IsJSONBuffer(p.data) {
			return tooLargeOr(err, undecodablePatch(fmt.Errorf("error converting YAML to JSON: %w", err)))
		}
		if err == nil {
			_, err = yaml.ToJSON(p.data)
		}
		if err != nil {
			return tooLargeOr(err, badRequest("error encoding patch: %v", err))
		}
		return nil
	}
	if !json.Valid(p.data) {
		return apierrors.NewBadRequest("invalid JSON patch")
	}
	return tooLargeOr(bodylimits.JSON(p.data), nil)
}

func (p *patcher) next(current runtime.Object) (runtime.Object, error) {
	var (
		object runtime.Object
		err    error
	)
	switch exists := uidOf(current) != ""; {
	case p.kind == types.ApplyYAMLPatchType && exists:
		object, err = p.apply(current)
	case p.kind == types.ApplyYAMLPatchType:
		object, err = p.applyToNothing()
	case !exists:
		err = apierrors.NewNotFound(p.GroupVersionResource().GroupResource(), p.name)
	case p.kind == types.StrategicMergePatchType:
		object, err = p.strategicMerge(current)
	default:
		object, err = p.patchJSON(current)
	}
	if err != nil {
		return nil, err
	}
	if p.kind != types.ApplyYAMLPatchType {
		object = p.owners(p.fields).Update(current, object, p.manager(p.options.FieldManager))
	}
	return object, p.checkIdentity(object)
}
