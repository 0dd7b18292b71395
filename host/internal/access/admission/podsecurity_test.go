package admission

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	securityapi "k8s.io/pod-security-admission/api"
)

type warnings struct{ strings.Builder }

func (w *warnings) AddWarning(_, text string) { w.WriteString(text + "\n") }

func TestASlowListDoesNotCutPodSecurityShort(t *testing.T) {
	pod := func(name string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "big", Name: name}, Spec: corev1.PodSpec{HostPID: true}}
	}
	chain := newChain(load(t, Selection{}), pod("one"), pod("two"), pod("three"))
	must(t, chain.Start(t.Context()))
	chain.options.Client.(fakeClient).PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		time.Sleep(1100 * time.Millisecond) // The slowness is the fault under test.
		return false, nil, nil
	})

	old := &core.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "big"}}
	next := old.DeepCopy()
	next.Labels = map[string]string{securityapi.EnforceLevelLabel: "baseline"}
	v1 := corev1.SchemeGroupVersion
	request := admission.NewAttributesRecord(next, old, v1.WithKind("Namespace"), "big", "big", v1.WithResource("namespaces"), "",
		admission.Update, &metav1.UpdateOptions{}, false, &user.DefaultInfo{Name: "ann"})
	var said warnings
	ctx, cancel := context.WithTimeout(warning.WithWarningRecorder(t.Context(), &said), time.Minute)
	defer cancel()
	must(t, chain.Validate(ctx, request, admission.NewObjectInterfacesFromScheme(legacyscheme.Scheme)))
	if !strings.Contains(said.String(), "(and 2 other pods)") {
		t.Errorf("warned of:\n%s", &said)
	}
}
