package informers

import (
	"context"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/core"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// NewFactory returns a factory of informers that trim their objects and never resync. Asking it for
// the lister of Pods starts no informer.
func NewFactory(client kubernetes.Interface) informers.SharedInformerFactory {
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(trim))
	return WithPodLister(factory, &podLister{factory: factory, client: client})
}

// Sync starts the informers asked for so far, which then run until ctx ends, and returns the
// moment that all are filled.
func Sync(ctx context.Context, factory informers.SharedInformerFactory) error {
	factory.StartWithContext(ctx)
	return factory.WaitForCacheSyncWithContext(ctx).AsError()
}

// WithPodLister returns factory with another answer to Core().V1().Pods().Lister(), which is the only
// way to hand an admission plugin a lister. A reader that takes another way gets the real informer,
// which is correct but costly: admission's TestNoPluginStartsThePodInformer then fails.
func WithPodLister(
	factory informers.SharedInformerFactory, pods corelisters.PodLister,
) informers.SharedInformerFactory {
	group := factory.Core()
	version := group.V1()
	return withCore{factory, withV1{group, withPods{version, withLister{version.Pods(), pods}}}}
}

type (
	withCore struct {
		informers.SharedInformerFactory
		core core.Interface
	}
	withV1 struct {
		core.Interface
		v1 coreinformers.Interface
	}
	withPods struct {
		coreinformers.Interface
		pods coreinformers.TypedPodInformer
	}
	withLister struct {
		coreinformers.TypedPodInformer
		lister corelisters.PodLister
	}
)

func (w withCore) Core() core.Interface                 { return w.core }
func (w withV1) V1() coreinformers.Interface            { return w.v1 }
func (w withPods) Pods() coreinformers.TypedPodInformer { return w.pods }
func (w withLister) Lister() corelisters.PodLister      { return w.lister }
