package builtin

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/apis/core"
)

func TestATerminatingNamespaceGetsTheChosenFinalizer(t *testing.T) {
	policy := func(chosen metav1.DeletionPropagation) metav1.DeleteOptions {
		return metav1.DeleteOptions{PropagationPolicy: &chosen}
	}
	orphan := func(chosen bool) metav1.DeleteOptions {
		return metav1.DeleteOptions{OrphanDependents: &chosen} //nolint:staticcheck // Clients still send it.
	}
	for _, c := range []struct {
		options   metav1.DeleteOptions
		had, want string
	}{
		{metav1.DeleteOptions{}, "a orphan", "a orphan"},
		{policy(metav1.DeletePropagationBackground), "orphan a foregroundDeletion", "a"},
		{policy(metav1.DeletePropagationForeground), "orphan a", "a foregroundDeletion"},
		{policy(metav1.DeletePropagationOrphan), "orphan a", "orphan a"},
		{orphan(true), "foregroundDeletion", "orphan"},
		{orphan(false), "", "foregroundDeletion"},
	} {
		namespace := &core.Namespace{ObjectMeta: metav1.ObjectMeta{Finalizers: strings.Fields(c.had)}}
		terminateNamespace(namespace, &c.options)
		if got := strings.Join(namespace.Finalizers, " "); got != c.want {
			t.Errorf("%q with %v: got %q, want %q", c.had, &c.options, got, c.want)
		}
	}
}
