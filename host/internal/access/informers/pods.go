package informers

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// readTimeout bounds a read of Pods from the API, since a lister is given no context.
const readTimeout = 30 * time.Second

// HoldsPods reports whether the factory runs a Pod informer, and that is filled.
func HoldsPods(factory informers.SharedInformerFactory) bool {
	noWait := make(chan struct{})
	close(noWait)
	return factory.WaitForCacheSync(noWait)[reflect.TypeFor[*corev1.Pod]()]
}

// ListPods reads by pages and trims each, so that a large namespace is never whole in memory.
func ListPods(ctx context.Context, client kubernetes.Interface, namespace string) ([]*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var pods []*corev1.Pod
	options := metav1.ListOptions{Limit: 500}
	for {
		page, err := client.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			trimPod(&page.Items[i])
			pods = append(pods, &page.Items[i])
		}
		if page.Continue == "" {
			return pods, nil
		}
		options.Continue = page.Continue
	}
}

// podLister starts no informer. Its users look at a Pod now and then, while a copy of them all costs
// memory, time at each start and a decoding at each write. It reads the API, unless someone else, such
// as the Node authorizer, runs the informer anyway.
type podLister struct {
	factory informers.SharedInformerFactory
	client  kubernetes.Interface
	// held remembers that HoldsPods was true, which it then stays.
	held atomic.Bool
}

func (l *podLister) List(selector labels.Selector) ([]*corev1.Pod, error) {
	return l.Pods(metav1.NamespaceAll).List(selector)
}

func (l *podLister) Pods(namespace string) corelisters.PodNamespaceLister {
	if !l.held.Load() && !HoldsPods(l.factory) {
		return apiPods{l.client, namespace}
	}
	l.held.Store(true)
	return l.factory.Core().V1().Pods().Lister().Pods(namespace)
}

type apiPods struct {
	client    kubernetes.Interface
	namespace string
}

// Get reads storage and not the cacher, which may still have a Pod whose tokens must end.
func (p apiPods) Get(name string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	return p.client.CoreV1().Pods(p.namespace).Get(ctx, name, metav1.GetOptions{})
}

func (p apiPods) List(selector labels.Selector) ([]*corev1.Pod, error) {
	if !selector.Empty() {
		return nil, errors.New("trimmed Pods have no labels to select by")
	}
	return ListPods(context.Background(), p.client, p.namespace)
}
