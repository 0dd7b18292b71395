package informers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/core"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// readTimeout bounds a lister's read of the API, since a lister is given no context.
const readTimeout = 30 * time.Second

// factory keeps no copy of the Pods for those who only ask for a lister. They look at a Pod now and
// then, while a copy costs memory for each Pod, time at each start and a decoding at each write.
type factory struct {
	informers.SharedInformerFactory
	client kubernetes.Interface
	// pods is set once someone, such as the Node authorizer, has asked for the informer itself.
	pods atomic.Pointer[cache.SharedIndexInformer]

	mu sync.Mutex
	// fetched holds a list for each call of FetchPods that has not been released.
	fetched []*podList
}

type podList struct {
	namespace string
	pods      []*corev1.Pod
	err       error
}

// FetchPods makes listing a namespace's Pods instant until release is called. It is for a reader
// that counts the time which its lister takes against a budget.
func FetchPods(ctx context.Context, from informers.SharedInformerFactory, namespace string) (release func()) {
	f, ours := from.(*factory)
	if !ours || (podLister{f, namespace}).held() != nil {
		return func() {}
	}
	timeout := readTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2) // The request has more to do.
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	list := f.listPods(ctx, namespace)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fetched = append(f.fetched, list)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.fetched = slices.DeleteFunc(f.fetched, func(other *podList) bool { return other == list })
	}
}

// fetchedPods returns the namespace's latest list, a failed one only for want of another, or nil.
func (f *factory) fetchedPods(namespace string) (found *podList) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, list := range f.fetched {
		if list.namespace == namespace && (found == nil || list.err == nil) {
			found = list
		}
	}
	return found
}

// listPods reads by pages and trims each, so that a large namespace is never whole in memory.
func (f *factory) listPods(ctx context.Context, namespace string) *podList {
	var pods []*corev1.Pod
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := f.client.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return &podList{namespace: namespace, err: err}
		}
		for i := range page.Items {
			trimPod(&page.Items[i])
			pods = append(pods, &page.Items[i])
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return &podList{namespace: namespace, pods: pods}
		}
	}
}

type (
	coreGroup struct {
		core.Interface
		factory *factory
	}
	coreVersion struct {
		coreinformers.Interface
		factory *factory
	}
	podInformer struct {
		real    coreinformers.TypedPodInformer
		factory *factory
	}
)

func (f *factory) Core() core.Interface { return coreGroup{f.SharedInformerFactory.Core(), f} }

func (g coreGroup) V1() coreinformers.Interface { return coreVersion{g.Interface.V1(), g.factory} }

func (v coreVersion) Pods() coreinformers.TypedPodInformer {
	return podInformer{v.Interface.Pods(), v.factory}
}

func (p podInformer) Informer() cache.SharedIndexInformer { return p.TypedInformer() }

func (p podInformer) TypedInformer() coreinformers.PodIndexInformer {
	informer := p.real.Informer()
	p.factory.pods.Store(&informer)
	return p.real.TypedInformer()
}

func (p podInformer) Lister() corelisters.PodLister { return podLister{factory: p.factory} }

// podLister reads the informer if there is a filled one, and otherwise the API.
type podLister struct {
	factory   *factory
	namespace string
}

func (l podLister) Pods(namespace string) corelisters.PodNamespaceLister {
	return podLister{l.factory, namespace}
}

func (l podLister) held() corelisters.PodNamespaceLister {
	if informer := l.factory.pods.Load(); informer != nil && (*informer).HasSynced() {
		return corelisters.NewPodLister((*informer).GetIndexer()).Pods(l.namespace)
	}
	return nil
}

func (l podLister) Get(name string) (*corev1.Pod, error) {
	if held := l.held(); held != nil {
		return held.Get(name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	return l.factory.client.CoreV1().Pods(l.namespace).Get(ctx, name, metav1.GetOptions{ResourceVersion: "0"})
}

func (l podLister) List(selector labels.Selector) ([]*corev1.Pod, error) {
	if held := l.held(); held != nil {
		return held.List(selector)
	}
	if !selector.Empty() {
		return nil, errors.New("trimmed Pods have no labels to select by")
	}
	list := l.factory.fetchedPods(l.namespace)
	if list == nil {
		ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
		defer cancel()
		list = l.factory.listPods(ctx, l.namespace)
	}
	return slices.Clone(list.pods), list.err
}
