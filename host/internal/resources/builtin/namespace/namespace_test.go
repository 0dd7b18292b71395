package namespace

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWithPropagation(t *testing.T) {
	for _, c := range []struct {
		options   metav1.DeleteOptions
		had, want string
	}{
		{metav1.DeleteOptions{}, "a orphan", "a orphan"},
		{metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}, "orphan a foregroundDeletion", "a"},
		{metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}, "orphan a", "a foregroundDeletion"},
		{metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}, "orphan a", "orphan a"},
		{metav1.DeleteOptions{OrphanDependents: new(true)}, "foregroundDeletion", "orphan"}, //nolint:staticcheck // Clients still send it.
		{metav1.DeleteOptions{OrphanDependents: new(false)}, "", "foregroundDeletion"},      //nolint:staticcheck // Clients still send it.
	} {
		if got := strings.Join(withPropagation(strings.Fields(c.had), &c.options), " "); got != c.want {
			t.Errorf("%q with %v: got %q, want %q", c.had, &c.options, got, c.want)
		}
	}
}
