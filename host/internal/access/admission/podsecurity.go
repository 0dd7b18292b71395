package admission

import (
	"slices"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/apis/core"
	securityapi "k8s.io/pod-security-admission/api"
)

// checksExistingPods reports whether PodSecurity may look at all the Pods of a namespace. It gives
// that one second, the listing included, and skips the Pods for which no time is left.
func (c *Chain) checksExistingPods(request admission.Attributes) bool {
	next, isNamespace := request.GetObject().(*core.Namespace)
	old, existed := request.GetOldObject().(*core.Namespace)
	if !isNamespace || !existed || request.GetSubresource() != "" || !slices.Contains(c.options.Config.names, "PodSecurity") {
		return false
	}
	if next.Labels[securityapi.EnforceLevelLabel] == string(securityapi.LevelPrivileged) {
		return false
	}
	changed := func(label string) bool { return next.Labels[label] != old.Labels[label] }
	return changed(securityapi.EnforceLevelLabel) || changed(securityapi.EnforceVersionLabel)
}
