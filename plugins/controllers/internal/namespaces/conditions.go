package namespaces

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// shownFailures keeps a condition short when many objects are refused.
const shownFailures = 10

// setConditions says why a namespace is still there, in the controller manager's words, and reports
// whether that is news.
func setConditions(status *corev1.NamespaceStatus, left survey, now metav1.Time) (changed bool) {
	resources, finalizers := map[string]int{}, map[string]int{}
	for _, o := range left.objects {
		resources[o.Resource.Resource+"."+o.Resource.Group]++
		for _, finalizer := range o.Finalizers {
			finalizers[finalizer]++
		}
	}
	var undiscovered, failures []string
	if left.undiscovered != nil {
		undiscovered = strings.Split(left.undiscovered.Error(), "\n")
	}
	for _, err := range left.failures {
		failures = append(failures, err.Error())
	}
	slices.Sort(failures)

	for _, row := range []struct {
		kind                       corev1.NamespaceConditionType
		fineReason, fineMessage    string
		troubleReason, troubleLead string
		troubles                   []string
	}{
		{corev1.NamespaceDeletionDiscoveryFailure, "ResourcesDiscovered", "All resources successfully discovered",
			"DiscoveryFailed", "Discovery failed for some groups: ", undiscovered},
		{corev1.NamespaceDeletionGVParsingFailure, "ParsedGroupVersions", "All legacy kube types successfully parsed",
			"", "", nil},
		{corev1.NamespaceDeletionContentFailure,
			"ContentDeleted", "All content successfully deleted, may be waiting on finalization",
			"ContentDeletionFailed", fmt.Sprintf("Failed to delete all resource types, %d remaining: ", len(failures)),
			failures[:min(len(failures), shownFailures)]},
		{corev1.NamespaceContentRemaining, "ContentRemoved", "All content successfully removed",
			"SomeResourcesRemain", "Some resources are remaining: ", tally("%s has %d resource instances", resources)},
		{corev1.NamespaceFinalizersRemaining,
			"ContentHasNoFinalizers", "All content-preserving finalizers finished",
			"SomeFinalizersRemain", "Some content in the namespace has finalizers remaining: ",
			tally("%s in %d resource instances", finalizers)},
	} {
		next := corev1.NamespaceCondition{
			Type: row.kind, Status: corev1.ConditionFalse,
			Reason: row.fineReason, Message: row.fineMessage, LastTransitionTime: now,
		}
		if len(row.troubles) > 0 {
			next.Status, next.Reason = corev1.ConditionTrue, row.troubleReason
			next.Message = row.troubleLead + strings.Join(row.troubles, ", ")
		}
		at := slices.IndexFunc(status.Conditions, func(c corev1.NamespaceCondition) bool { return c.Type == row.kind })
		if at < 0 {
			at, status.Conditions = len(status.Conditions), append(status.Conditions, corev1.NamespaceCondition{})
		}
		if status.Conditions[at].Status == next.Status {
			next.LastTransitionTime = status.Conditions[at].LastTransitionTime
		}
		changed = changed || status.Conditions[at] != next
		status.Conditions[at] = next
	}
	return changed
}

func tally(format string, counts map[string]int) []string {
	var lines []string
	for name, count := range counts {
		lines = append(lines, fmt.Sprintf(format, name, count))
	}
	slices.Sort(lines)
	return lines
}
