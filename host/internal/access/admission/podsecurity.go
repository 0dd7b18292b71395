package admission

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	clientinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
)

// podSecurity wraps PodSecurity while no Pods are held. The plugin gives the check of a namespace's
// Pods one second, the listing included, and skips those for which no time is left. So it is first shown
// no Pods. If it asked for them, they are listed outside that second, and it judges again.
type podSecurity struct {
	admission.ValidationInterface
	client  kubernetes.Interface
	factory clientinformers.SharedInformerFactory
	// build returns a PodSecurity that reads the given lister. A lister is not told which request it
	// serves, so each update of a namespace has a plugin of its own.
	build func(corelisters.PodLister) (admission.Interface, error)
}

func (p podSecurity) Validate(
	ctx context.Context, request admission.Attributes, objects admission.ObjectInterfaces,
) error {
	ofNamespace := request.GetResource().GroupResource() == corev1.Resource("namespaces")
	if !ofNamespace || request.GetOperation() != admission.Update || informers.HoldsPods(p.factory) {
		return p.ValidationInterface.Validate(ctx, request, objects)
	}
	shown := &shownPods{}
	built, err := p.build(shown)
	if err != nil {
		return err
	}
	plugin := built.(admission.ValidationInterface)
	if err := plugin.Validate(ctx, request, objects); err != nil || !shown.asked {
		return err
	}
	shown.pods, shown.err = p.list(ctx, shown.namespace)
	return plugin.Validate(ctx, request, objects)
}

// list takes at most half of the request's time, as the request has more to do.
func (p podSecurity) list(ctx context.Context, namespace string) ([]*corev1.Pod, error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	return informers.ListPods(ctx, p.client, namespace)
}

// shownPods is the lister of one request. It answers at once, and notes what it was asked for.
type shownPods struct {
	asked     bool
	namespace string
	pods      []*corev1.Pod
	err       error
}

func (s *shownPods) Pods(namespace string) corelisters.PodNamespaceLister {
	s.namespace = namespace
	return s
}

func (s *shownPods) List(labels.Selector) ([]*corev1.Pod, error) {
	s.asked = true
	return s.pods, s.err
}

func (*shownPods) Get(string) (*corev1.Pod, error) { return nil, errors.ErrUnsupported }
