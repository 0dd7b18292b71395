package pod

import (
	"errors"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/apps/poddisruptionbudget"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/apis/policy"
)

const (
	// maxUnconfirmed bounds the evictions that a budget lists until its controller has seen them.
	maxUnconfirmed = 2000
	violation      = "Cannot evict pod as it would violate the pod's disruption budget."
	notNow         = "does not allow evicting pods currently"
)

// covering filters budgets, in place, to those that select pod.
func covering(budgets []policyv1.PodDisruptionBudget, pod *core.Pod) []policyv1.PodDisruptionBudget {
	return slices.DeleteFunc(budgets, func(budget policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return err != nil || !selector.Matches(labels.Set(pod.Labels))
	})
}

// sparesUnready reports whether a pod that is not ready may go without being counted.
func sparesUnready(budget *policyv1.PodDisruptionBudget) bool {
	if chosen := budget.Spec.UnhealthyPodEvictionPolicy; chosen != nil && *chosen == policyv1.AlwaysAllow {
		return true
	}
	return budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
}

// spend takes one disruption from budget, or says why there is none to take.
func spend(budget *policyv1.PodDisruptionBudget, pod string, now metav1.Time) error {
	status := &budget.Status
	forbidden := func(reason, cause string) error {
		err := apierrors.NewForbidden(policy.Resource("poddisruptionbudget"), budget.Name, errors.New(reason))
		return withCause(err, budget.Name, notNow+": "+cause)
	}
	switch {
	case status.ObservedGeneration < budget.Generation:
		return stillProcessing(budget.Name)
	case status.DisruptionsAllowed < 0:
		return forbidden("pdb disruptions allowed is negative", "pdb disruptions allowed is negative")
	case len(status.DisruptedPods) > maxUnconfirmed:
		return forbidden("DisruptedPods map too big - too many evictions not confirmed by PDB controller",
			"too many pending evictions not confirmed by PDB controller")
	case status.DisruptionsAllowed == 0:
		return withCause(apierrors.NewTooManyRequests(violation, 0), budget.Name, whyExhausted(status))
	}

	status.DisruptionsAllowed--
	if status.DisruptionsAllowed == 0 {
		poddisruptionbudget.UpdateDisruptionAllowedCondition(budget)
	}
	if status.DisruptedPods == nil {
		status.DisruptedPods = map[string]metav1.Time{}
	}
	status.DisruptedPods[pod] = now
	return nil
}

func whyExhausted(status *policyv1.PodDisruptionBudgetStatus) string {
	condition := meta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition)
	explained := condition != nil && condition.Status == metav1.ConditionFalse && condition.Message != ""
	switch {
	case explained && condition.Reason == policyv1.SyncFailedReason:
		return notNow + " because it failed sync: " + condition.Message
	case status.CurrentHealthy <= status.DesiredHealthy:
		return fmt.Sprintf("needs %d healthy pods and has %d currently", status.DesiredHealthy, status.CurrentHealthy)
	case explained:
		return fmt.Sprintf("%s (%s): %s", notNow, condition.Reason, condition.Message)
	}
	return notNow
}

func stillProcessing(budget string) error {
	const retryAfterSeconds = 10
	return withCause(apierrors.NewTooManyRequests(violation, retryAfterSeconds), budget,
		"is still being processed by the server.")
}

func withCause(err *apierrors.StatusError, budget, predicate string) error {
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    policyv1.DisruptionBudgetCause,
		Message: "The disruption budget " + budget + " " + predicate,
	}}
	return err
}
