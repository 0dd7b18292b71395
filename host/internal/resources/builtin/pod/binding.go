// Package pod serves the two requests that move a pod on and off a node: binding and eviction.
package pod

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/dryrun"
	podutil "k8s.io/kubernetes/pkg/api/pod"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/apis/core/validation"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// Binder assigns pods to nodes. It writes past the pod's strategy, which forbids changing nodeName.
type Binder struct{ pods *store.Collection }

// NewBinder returns a Binder over the stored pods.
func NewBinder(pods *store.Collection) *Binder { return &Binder{pods} }

// CreateFor serves pods/binding, where the URL names the pod too.
func (b *Binder) CreateFor(ctx context.Context, name string, object runtime.Object, validate rest.ValidateObjectFunc,
	options *metav1.CreateOptions) (runtime.Object, error) {
	if binding, ok := object.(*core.Binding); ok && binding.Name != name {
		return nil, apierrors.NewBadRequest("name in URL does not match name in Binding object")
	}
	return b.Create(ctx, object, validate, options)
}

// Create binds the pod that the Binding is named after.
func (b *Binder) Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc,
	options *metav1.CreateOptions) (runtime.Object, error) {
	binding, ok := object.(*core.Binding)
	if !ok {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("not a Binding object: %T", object))
	}
	// kube-apiserver answers an invalid Binding with a bare error, which is a 500.
	if err := validation.ValidatePodBinding(binding).ToAggregate(); err != nil {
		return nil, err
	}
	if validate != nil {
		if err := validate(ctx, binding.DeepCopy()); err != nil {
			return nil, err
		}
	}

	target := store.Target{
		Namespace: request.NamespaceValue(ctx), Name: binding.Name,
		Preconditions: store.Expect(binding.UID, binding.ResourceVersion), DryRun: dryrun.IsDryRun(options.DryRun),
	}
	_, err := b.pods.Write(ctx, target, func(_ context.Context, current runtime.Object) (store.Change, error) {
		if current == nil {
			return store.Change{}, apierrors.NewNotFound(core.Resource("pods"), binding.Name)
		}
		if err := bind(current.(*core.Pod), binding); err != nil {
			return store.Change{}, apierrors.NewConflict(core.Resource("pods/binding"), binding.Name, err)
		}
		return store.Change{Object: current}, nil
	})
	if err != nil {
		return nil, err
	}
	return &metav1.Status{Status: metav1.StatusSuccess}, nil
}

func bind(pod *core.Pod, binding *core.Binding) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		return fmt.Errorf("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Errorf("pod %s has non-empty .spec.schedulingGates", pod.Name)
	}
	pod.Spec.NodeName, pod.Status.NominatedNodeName = binding.Target.Name, ""
	pod.Labels = labels.Merge(pod.Labels, binding.Labels)
	pod.Annotations = labels.Merge(pod.Annotations, binding.Annotations)
	podutil.DropInitContainerAnnotations(pod.Annotations)
	podutil.UpdatePodCondition(&pod.Status, &core.PodCondition{Type: core.PodScheduled, Status: core.ConditionTrue})
	return nil
}
