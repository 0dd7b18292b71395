package e2e

import (
	"errors"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestHooksHaveRunOnceReady(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	client := harness.StartBulkhead(t, harness.Options{}).Client(harness.Admin)
	report, err := client.Discovery().RESTClient().Get().AbsPath("/readyz").Param("verbose", "").DoRaw(ctx)
	check(t, err)
	for _, hook := range []string{"rbac/bootstrap-roles", "scheduling/bootstrap-system-priority-classes"} {
		if !regexp.MustCompile(`(?m)^\[\+\]poststarthook/` + hook + ` ok$`).Match(report) {
			t.Errorf("/readyz?verbose does not show %s:\n%s", hook, report)
		}
	}
	_, roleErr := client.RbacV1().ClusterRoles().Get(ctx, "cluster-admin", metav1.GetOptions{})
	_, classErr := client.SchedulingV1().PriorityClasses().Get(ctx, "system-node-critical", metav1.GetOptions{})
	check(t, errors.Join(roleErr, classErr))
}

func TestADeletedSystemNamespaceComesBack_Slow(t *testing.T) {
	ctx := bounded(t)
	namespaces := harness.StartBulkhead(t, harness.Options{}).Client(harness.Admin).CoreV1().Namespaces()
	// Admission refuses to delete the other system namespaces.
	check(t, namespaces.Delete(ctx, corev1.NamespaceNodeLease, metav1.DeleteOptions{}))
	deleted, err := namespaces.Get(ctx, corev1.NamespaceNodeLease, metav1.GetOptions{})
	check(t, err)
	deleted.Spec.Finalizers = nil
	_, err = namespaces.Finalize(ctx, deleted, metav1.UpdateOptions{})
	check(t, err)

	// The loop runs once a minute. The other tests run meanwhile.
	t.Parallel()
	eventually(t, "the namespace is back", func() bool {
		current, err := namespaces.Get(t.Context(), corev1.NamespaceNodeLease, metav1.GetOptions{})
		return err == nil && current.UID != deleted.UID && current.Status.Phase == corev1.NamespaceActive
	})
}
