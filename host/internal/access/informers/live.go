package informers

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// NewLiveFactory returns a factory that is never started, for NodeRestriction. Its listers get each
// object from the API, so they cost nothing until a node writes, and are never behind. They list nothing.
func NewLiveFactory(client kubernetes.Interface) informers.SharedInformerFactory {
	factory, core := informers.NewSharedInformerFactory(client, 0), client.CoreV1()
	getLive(factory, &corev1.Node{}, func(string) getter[*corev1.Node] { return core.Nodes() })
	getLive(factory, &corev1.Pod{}, func(in string) getter[*corev1.Pod] { return core.Pods(in) })
	getLive(factory, &corev1.ServiceAccount{},
		func(in string) getter[*corev1.ServiceAccount] { return core.ServiceAccounts(in) })
	getLive(factory, &corev1.PersistentVolume{},
		func(string) getter[*corev1.PersistentVolume] { return core.PersistentVolumes() })
	getLive(factory, &corev1.PersistentVolumeClaim{},
		func(in string) getter[*corev1.PersistentVolumeClaim] { return core.PersistentVolumeClaims(in) })
	getLive(factory, &storagev1.CSIDriver{},
		func(string) getter[*storagev1.CSIDriver] { return client.StorageV1().CSIDrivers() })
	return factory
}

type getter[Object runtime.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (Object, error)
}

// getLive takes the kind's place in the factory before a real informer can.
func getLive[Object runtime.Object](
	factory informers.SharedInformerFactory, kind Object, in func(namespace string) getter[Object],
) {
	factory.InformerFor(kind, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		idle := cache.NewSharedIndexInformer(&cache.ListWatch{}, kind, 0, nil)
		return liveInformer{idle, liveIndexer[Object]{idle.GetIndexer(), in}}
	})
}

type liveInformer struct {
	cache.SharedIndexInformer
	indexer cache.Indexer
}

func (i liveInformer) GetIndexer() cache.Indexer { return i.indexer }

type liveIndexer[Object runtime.Object] struct {
	cache.Indexer
	in func(namespace string) getter[Object]
}

func (i liveIndexer[Object]) GetByKey(key string) (object any, exists bool, err error) {
	// A client may have chosen the name. No object has one that is empty or holds a slash.
	name, err := cache.ParseObjectName(key)
	if impossible := err != nil || name.Name == ""; impossible {
		return nil, false, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	object, err = i.in(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	return object, err == nil, err
}
