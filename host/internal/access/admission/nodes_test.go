package admission

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func TestNodesAreRestrictedAtNoCostToOthers(t *testing.T) {
	start := func(settings config.Admission) (*Chain, map[string]bool) {
		chain, read := newChain(load(t, settings)), map[string]bool{}
		must(t, chain.Start(t.Context()))
		for _, action := range chain.options.Client.(fakeClient).Actions() {
			read[action.GetResource().Resource] = true
		}
		return chain, read
	}
	_, without := start(config.Admission{})
	chain, with := start(config.Admission{RestrictNodes: true})
	if !maps.Equal(with, without) {
		t.Errorf("the start reads %v with NodeRestriction, and %v without", with, without)
	}

	_, err := chain.options.Client.CoreV1().Pods("default").Create(t.Context(),
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{NodeName: "one"}}, metav1.CreateOptions{})
	must(t, err)
	remove := func(node, pod string) error {
		v1 := corev1.SchemeGroupVersion
		return chain.Admit(t.Context(), admission.NewAttributesRecord(nil, nil, v1.WithKind("Pod"), "default", pod,
			v1.WithResource("pods"), "", admission.Delete, &metav1.DeleteOptions{}, false,
			&user.DefaultInfo{Name: "system:node:" + node, Groups: []string{user.NodesGroup}},
		), admission.NewObjectInterfacesFromScheme(legacyscheme.Scheme))
	}
	must(t, remove("one", "web"))
	if err := remove("two", "web"); !apierrors.IsForbidden(err) {
		t.Errorf("deleting another node's Pod: %v", err)
	}
	if err := remove("one", "absent"); !apierrors.IsNotFound(err) {
		t.Errorf("deleting an absent Pod: %v", err)
	}

	if off := load(t, config.Admission{RestrictNodes: true, Disable: []string{"NodeRestriction"}}); slices.Contains(off.names, "NodeRestriction") {
		t.Error("admission.disable leaves NodeRestriction on")
	}
}
