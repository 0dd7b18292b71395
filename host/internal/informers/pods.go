package informers

import (
	"context"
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

// readPatience bounds a lister's read of the API, since a lister is given no context.
const readPatience = 30 * time.Second

// factory keeps no copy of the Pods for those who only ask for a lister. They look at a Pod now and
// then, while a copy costs memory for each Pod, time at each start and a decoding at each write.
type factory struct {
	informers.SharedInformerFactory
	client kubernetes.Interface
	// pods is set once someone, such as the Node authorizer, has asked for the informer itself.
	pods atomic.Pointer[cache.SharedIndexInformer]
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

// podLister reads the informer if there is a filled one, and otherwise the API's cache.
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
	ctx, cancel := context.WithTimeout(context.Background(), readPatience)
	defer cancel()
	return l.factory.client.CoreV1().Pods(l.namespace).Get(ctx, name, metav1.GetOptions{ResourceVersion: "0"})
}

// List reads by pages and trims each, so that a large namespace is never whole in memory.
func (l podLister) List(selector labels.Selector) ([]*corev1.Pod, error) {
	if held := l.held(); held != nil {
		return held.List(selector)
	}
	ctx, cancel := context.WithTimeout(context.Background(), readPatience)
	defer cancel()
	var pods []*corev1.Pod
	for options := (metav1.ListOptions{LabelSelector: selector.String(), Limit: 500}); ; {
		page, err := l.factory.client.CoreV1().Pods(l.namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			trimPod(&page.Items[i])
			pods = append(pods, &page.Items[i])
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return pods, nil
		}
	}
}
