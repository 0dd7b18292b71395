package namespaces

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
)

func TestConditionsChangeOnlyWithNews(t *testing.T) {
	held := survey{objects: []*api.Object{
		{Resource: configMaps, ObjectMeta: metav1.ObjectMeta{Finalizers: []string{"example.com/hold"}}},
	}}
	var status corev1.NamespaceStatus
	for i, step := range []struct {
		left    survey
		changed bool
		message string
		since   int64
	}{
		{held, true, "Some resources are remaining: configmaps. has 1 resource instances", 0},
		{held, false, "Some resources are remaining: configmaps. has 1 resource instances", 0},
		{survey{}, true, "All content successfully removed", 2},
	} {
		changed := setConditions(&status, step.left, metav1.Unix(int64(i), 0))
		got := status.Conditions[3]
		if changed != step.changed || len(status.Conditions) != 5 ||
			got.Message != step.message || got.LastTransitionTime.Unix() != step.since {
			t.Errorf("step %d: changed is %t, with %+v", i, changed, status.Conditions)
		}
	}
}
