package admission

import (
	"context"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/util/proxy"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/cache"
)

const (
	serviceReadTimeout = 10 * time.Second
	// mappingLifetime bounds how long a kind that has changed is mapped the old way.
	mappingLifetime = 30 * time.Second
	// missLifetime bounds how often an unknown kind causes discovery.
	missLifetime = time.Second
)

// serviceResolver finds a webhook's Service. That happens once for each connection, too seldom to
// be worth caching every Service.
type serviceResolver struct {
	client corev1client.ServicesGetter
}

// ServiceResolver finds Services as admission webhooks do, for other kinds of webhook.
func ServiceResolver(client corev1client.ServicesGetter) webhook.ServiceResolver {
	return serviceResolver{client}
}

func (r serviceResolver) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	ctx, cancel := context.WithTimeout(context.Background(), serviceReadTimeout)
	defer cancel()
	only := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	service, err := r.client.Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		err = only.Add(service)
	}
	// The lister reports a missing Service, in kube-apiserver's words.
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	return proxy.ResolveCluster(corev1listers.NewServiceLister(only), namespace, name, port)
}

// mapper finds the resource of a policy's parameter, or of an object's owner. It runs discovery
// only when asked, so most servers never do.
type mapper struct {
	meta.ResettableRESTMapper
	now func() time.Time

	mu        sync.Mutex
	lastReset time.Time
}

func newMapper(client discovery.DiscoveryInterface, now func() time.Time) *mapper {
	deferred := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client))
	return &mapper{ResettableRESTMapper: deferred, now: now}
}

func (m *mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	return fresh(m, func() (*meta.RESTMapping, error) { return m.ResettableRESTMapper.RESTMapping(kind, versions...) })
}

func (m *mapper) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	return fresh(m, func() ([]*meta.RESTMapping, error) {
		return m.ResettableRESTMapper.RESTMappings(kind, versions...)
	})
}

// fresh looks a kind up in a discovery that is recent enough.
func fresh[T any](m *mapper, lookUp func() (T, error)) (T, error) {
	m.resetIfOlder(mappingLifetime)
	found, err := lookUp()
	if !meta.IsNoMatchError(err) {
		return found, err
	}
	if wasReset := m.resetIfOlder(missLifetime); !wasReset {
		return found, err
	}
	return lookUp()
}

func (m *mapper) resetIfOlder(age time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	if now.Sub(m.lastReset) < age {
		return false
	}
	m.lastReset = now
	m.Reset()
	return true
}
