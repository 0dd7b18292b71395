package pod

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type budgetStatus = policyv1.PodDisruptionBudgetStatus

func TestSpendTakesEachDisruptionOnce(t *testing.T) {
	budget := &policyv1.PodDisruptionBudget{Status: budgetStatus{DisruptionsAllowed: 2}}
	for _, pod := range []string{"a", "b"} {
		if err := spend(budget, pod, metav1.Now()); err != nil {
			t.Fatal(err)
		}
	}
	if err := spend(budget, "c", metav1.Now()); !apierrors.IsTooManyRequests(err) {
		t.Errorf("a third eviction: got %v, want 429", err)
	}
	status := budget.Status
	if status.DisruptionsAllowed != 0 || len(status.DisruptedPods) != 2 ||
		!meta.IsStatusConditionFalse(status.Conditions, policyv1.DisruptionAllowedCondition) {
		t.Errorf("status after two evictions: %+v", status)
	}
}

func TestSpendExplainsRefusals(t *testing.T) {
	crowd := map[string]metav1.Time{}
	for i := range maxUnconfirmed + 1 {
		crowd[strconv.Itoa(i)] = metav1.Time{}
	}
	because := func(reason string) []metav1.Condition {
		return []metav1.Condition{{
			Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: reason, Message: "why",
		}}
	}
	for _, c := range []struct {
		generation int64
		status     budgetStatus
		code       int32
		ending     string
	}{
		{1, budgetStatus{DisruptionsAllowed: 1}, 429, "web is still being processed by the server."},
		{0, budgetStatus{DisruptionsAllowed: -1}, 403, "currently: pdb disruptions allowed is negative"},
		{0, budgetStatus{DisruptionsAllowed: 1, DisruptedPods: crowd}, 403, "not confirmed by PDB controller"},
		{
			0, budgetStatus{DesiredHealthy: 3, CurrentHealthy: 2, Conditions: because("Other")}, 429,
			"web needs 3 healthy pods and has 2 currently",
		},
		{0, budgetStatus{Conditions: because(policyv1.SyncFailedReason)}, 429, "because it failed sync: why"},
		{0, budgetStatus{CurrentHealthy: 1, Conditions: because("Other")}, 429, "currently (Other): why"},
		{0, budgetStatus{CurrentHealthy: 1}, 429, "web does not allow evicting pods currently"},
	} {
		budget := &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: "web", Generation: c.generation}, Status: c.status,
		}
		refusal, ok := errors.AsType[*apierrors.StatusError](spend(budget, "pod", metav1.Now()))
		if !ok {
			t.Fatalf("no refusal that ends in %q", c.ending)
		}
		if got := refusal.Status(); got.Code != c.code || !strings.HasSuffix(got.Details.Causes[0].Message, c.ending) {
			t.Errorf("got %d %v, want %d ending in %q", got.Code, got.Details.Causes, c.code, c.ending)
		}
	}
}
