package pod

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/dryrun"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	podutil "k8s.io/kubernetes/pkg/api/pod"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/apis/policy"
	"k8s.io/utils/ptr"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// Evictor deletes pods as far as their disruption budgets allow.
type Evictor struct {
	pods    *registry.Objects
	budgets policyclient.PodDisruptionBudgetsGetter
}

// NewEvictor takes the pods' status view. Budgets are written through the API, so admission sees that.
func NewEvictor(podStatuses *registry.Objects, budgets policyclient.PodDisruptionBudgetsGetter) *Evictor {
	return &Evictor{pods: podStatuses, budgets: budgets}
}

// CreateFor serves pods/eviction.
func (e *Evictor) CreateFor(ctx context.Context, name string, object runtime.Object, validate rest.ValidateObjectFunc,
	options *metav1.CreateOptions) (runtime.Object, error) {
	eviction, ok := object.(*policy.Eviction)
	if !ok {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("not a Eviction object: %T", object))
	}
	if eviction.Name != name {
		return nil, apierrors.NewBadRequest("name in URL does not match name in Eviction object")
	}
	deletion, err := deleteOptions(eviction, options.DryRun)
	if err != nil {
		return nil, err
	}
	if validate != nil {
		if err := validate(ctx, eviction.DeepCopy()); err != nil {
			return nil, err
		}
	}

	// Only a pod that is not running may be judged again: a running one has cost its budget by then.
	var running *core.Pod
	err = onConflict(ctx, versionOf(deletion) == nil, func() error {
		object, err := e.pods.Get(ctx, name, &metav1.GetOptions{})
		if err != nil {
			return err
		}
		pod := object.(*core.Pod)
		switch {
		case pod.DeletionTimestamp != nil, pod.Status.Phase == core.PodSucceeded, pod.Status.Phase == core.PodFailed:
			return e.remove(ctx, name, deletion)
		case pod.Status.Phase != core.PodPending:
			running = pod
			return nil
		case versionOf(deletion) != nil:
			return e.remove(ctx, name, deletion)
		default:
			// A pending pod is free to go only for as long as it stays pending.
			return e.remove(ctx, name, atVersion(deletion, pod.ResourceVersion))
		}
	})
	if err == nil && running != nil {
		err = e.evictRunning(ctx, running, deletion)
	}
	if err != nil {
		return nil, err
	}
	return &metav1.Status{Status: metav1.StatusSuccess}, nil
}

// deleteOptions returns the Eviction's options, as a dry run if either they or the URL ask for one.
func deleteOptions(eviction *policy.Eviction, dryRun []string) (*metav1.DeleteOptions, error) {
	options := eviction.DeleteOptions
	if options == nil {
		return &metav1.DeleteOptions{DryRun: dryRun}, nil
	}
	if ptr.Deref(options.IgnoreStoreReadErrorWithClusterBreakingPotential, false) {
		return nil, apierrors.NewInvalid(policy.Kind("Eviction"), eviction.Name, field.ErrorList{field.Invalid(
			field.NewPath("deleteOptions", "ignoreStoreReadErrorWithClusterBreakingPotential"), true,
			"can not be set for pod eviction, try after removing the option")})
	}
	if len(options.DryRun) == 0 {
		options.DryRun = dryRun
	}
	if len(dryRun) > 0 && !slices.Equal(dryRun, options.DryRun) {
		//nolint:staticcheck // The capital is part of the wire message.
		return nil, fmt.Errorf("Non-matching dry-run options in request and content: %v and %v", dryRun, options.DryRun)
	}
	return options, nil
}

func (e *Evictor) evictRunning(ctx context.Context, pod *core.Pod, options *metav1.DeleteOptions) error {
	client := e.budgets.PodDisruptionBudgets(pod.Namespace)
	all, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	budgets := covering(all.Items, pod)
	switch {
	case len(budgets) > 1:
		err = &apierrors.StatusError{ErrStatus: metav1.Status{
			Status:  metav1.StatusFailure,
			Code:    http.StatusInternalServerError,
			Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
		}}
	case len(budgets) == 0:
		err = e.remove(ctx, pod.Name, options)
	case !podutil.IsPodReady(pod) && sparesUnready(&budgets[0]):
		// The pod costs the budget nothing only for as long as it stays unready.
		err = e.remove(ctx, pod.Name, atVersion(options, pod.ResourceVersion))
		if apierrors.IsConflict(err) && versionOf(options) == nil {
			err = stillProcessing(budgets[0].Name)
		}
	default:
		if err = charge(ctx, client, &budgets[0], pod.Name, dryrun.IsDryRun(options.DryRun)); err == nil {
			err = withoutRetryHint(e.remove(ctx, pod.Name, options))
		}
	}
	return err
}

// withoutRetryHint keeps client-go from repeating an eviction that has been charged to its budget.
func withoutRetryHint(err error) error {
	var status *apierrors.StatusError
	if errors.As(err, &status) && status.ErrStatus.Details != nil {
		status.ErrStatus.Details.RetryAfterSeconds = 0
	}
	return err
}

// charge records the disruption in the budget by compare-and-swap, so that two evictions never share one.
func charge(ctx context.Context, client policyclient.PodDisruptionBudgetInterface, budget *policyv1.PodDisruptionBudget,
	pod string, dryRun bool) error {
	name := budget.Name
	return onConflict(ctx, true, func() (err error) {
		if budget == nil {
			if budget, err = client.Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		if err := spend(budget, pod, metav1.Now()); err != nil || dryRun {
			return err
		}
		_, err = client.UpdateStatus(ctx, budget, metav1.UpdateOptions{})
		budget = nil
		return err
	})
}

// remove notes on the pod why it goes, and deletes it.
func (e *Evictor) remove(ctx context.Context, name string, options *metav1.DeleteOptions) error {
	if !dryrun.IsDryRun(options.DryRun) {
		mark := func(_ context.Context, _, current runtime.Object) (runtime.Object, error) {
			pod := current.(*core.Pod).DeepCopy()
			if err := checkPreconditions(pod, options.Preconditions); err != nil {
				return nil, apierrors.NewConflict(core.Resource("Pod"), name, err)
			}
			podutil.UpdatePodCondition(&pod.Status, &core.PodCondition{
				Type: core.DisruptionTarget, Status: core.ConditionTrue,
				Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting",
			})
			return pod, nil
		}
		marked, _, err := e.pods.Update(ctx, name, rest.DefaultUpdatedObjectInfo(nil, mark), nil, nil, false, nil)
		if err != nil {
			return err
		}
		if versionOf(options) != nil {
			options = atVersion(options, marked.(*core.Pod).ResourceVersion)
		}
	}
	_, _, err := e.pods.Delete(ctx, name, rest.ValidateAllObjectFunc, options.DeepCopy())
	return err
}

// checkPreconditions leaves an empty one for the deletion to refuse.
func checkPreconditions(pod *core.Pod, stated *metav1.Preconditions) error {
	if stated == nil {
		return nil
	}
	mismatch := store.Unmet(store.Expect(ptr.Deref(stated.UID, ""), ptr.Deref(stated.ResourceVersion, "")), pod)
	if mismatch == nil {
		return nil
	}
	cause := "modified"
	if mismatch.Field == "UID" {
		cause = "deleted and then recreated"
	}
	return fmt.Errorf("the %[1]s in the precondition (%[2]s) does not match the %[1]s in record (%[3]s). "+
		"The object might have been %[4]s", mismatch.Field, mismatch.Want, mismatch.Have, cause)
}

func versionOf(options *metav1.DeleteOptions) *string {
	if options.Preconditions == nil {
		return nil
	}
	return options.Preconditions.ResourceVersion
}

// atVersion returns a copy of options that holds for one version of the pod.
func atVersion(options *metav1.DeleteOptions, resourceVersion string) *metav1.DeleteOptions {
	options = options.DeepCopy()
	if options.Preconditions == nil {
		options.Preconditions = &metav1.Preconditions{}
	}
	options.Preconditions.ResourceVersion = &resourceVersion
	return options
}

// onConflict runs attempt, and if repeat is set, runs it again while it conflicts. The pauses are
// random and grow, which spreads out the many evictions that a drain aims at one budget.
func onConflict(ctx context.Context, repeat bool, attempt func() error) error {
	const tries = 20
	pauses := retry.Backoff{First: 5 * time.Millisecond, Max: 250 * time.Millisecond, Jitter: 1}
	for try := 1; ; try++ {
		err := attempt()
		if !repeat || try == tries || !apierrors.IsConflict(err) {
			return err
		}
		if !pauses.Wait(ctx) {
			return err
		}
	}
}
