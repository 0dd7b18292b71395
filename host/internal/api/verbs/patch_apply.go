package verbs

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// apply is server-side apply: the field manager merges, and tracks who owns what.
func (p *patcher) apply(current runtime.Object) (runtime.Object, error) {
	intent := &unstructured.Unstructured{Object: map[string]any{}}
	// One parse serves unless the strict one objects, which it does only to repeated keys.
	repeated := yaml.UnmarshalStrict(p.data, &intent.Object)
	if repeated != nil {
		intent.Object = map[string]any{}
		if err := yaml.Unmarshal(p.data, &intent.Object); err != nil {
			return nil, undecodablePatch(err)
		}
	}
	object, err := p.fields.Apply(current, intent, p.options.FieldManager, p.options.Force != nil && *p.options.Force)
	if err != nil || repeated == nil || !p.strictness.checks() {
		return object, err
	}
	if p.strictness == metav1.FieldValidationStrict {
		return nil, badRequest("error strict decoding patch: %v", repeated)
	}
	return object, p.strictness.judge(p.ctx, []error{repeated})
}

func (p *patcher) applyToNothing() (runtime.Object, error) {
	blank, err := p.Model.Creater.New(p.Kind)
	if err != nil {
		return nil, err
	}
	object, err := p.apply(blank)
	if err != nil {
		return nil, err
	}
	if uid := uidOf(object); uid != "" {
		return nil, apierrors.NewConflict(p.GroupVersionResource().GroupResource(), p.name,
			fmt.Errorf("uid mismatch: the provided object specified uid %s, and no existing object was found", uid))
	}
	return object, nil
}
