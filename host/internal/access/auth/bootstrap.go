package auth

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/plugin/pkg/auth/authenticator/token/bootstrap"

	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

const bootstrapTokenSelector = "type=" + string(corev1.SecretTypeBootstrapToken)

// bootstrapTokens checks tokens against a cache of their Secrets. Authentication comes before flow
// control, so a stranger's guess must not cost a read of storage. The first token starts the cache.
type bootstrapTokens struct {
	client corev1client.SecretsGetter

	mutex   sync.Mutex
	enabled bool
	// informer is nil unless it runs.
	informer cache.SharedIndexInformer
	running  context.Context
	stop     context.CancelFunc
}

func (b *bootstrapTokens) enable(enabled bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.enabled = enabled; !enabled && b.informer != nil {
		b.stop()
		b.informer = nil
	}
}

var errNoBootstrapTokens = errors.New("bootstrap tokens have been turned off")

func (b *bootstrapTokens) follow() (cache.SharedIndexInformer, context.Context, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if !b.enabled {
		return nil, nil, errNoBootstrapTokens
	}
	if b.informer == nil {
		secrets := b.client.Secrets(metav1.NamespaceSystem)
		b.informer = cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.FieldSelector = bootstrapTokenSelector
				return secrets.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.FieldSelector = bootstrapTokenSelector
				// Such a Secret only grants, so an unreadable one may count as absent.
				return secrets.Watch(informers.WithUnreadablePolicy(ctx, kube.OmitUnreadable), options)
			},
		}, b.client), &corev1.Secret{}, 0, nil)
		b.running, b.stop = context.WithCancel(context.Background())
		go b.informer.RunWithContext(b.running)
	}
	return b.informer, b.running, nil
}

func (b *bootstrapTokens) AuthenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	secrets := secretReader(func(name string) (*corev1.Secret, error) {
		informer, running, err := b.follow()
		if err != nil {
			return nil, err
		}
		select {
		case <-informer.HasSyncedChecker().Done():
			return corev1listers.NewSecretLister(informer.GetIndexer()).Secrets(metav1.NamespaceSystem).Get(name)
		case <-running.Done():
			return nil, errNoBootstrapTokens
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for the bootstrap tokens: %w", ctx.Err())
		}
	})
	return bootstrap.NewTokenAuthenticator(secrets).AuthenticateToken(ctx, token)
}

// secretReader is the half of a lister that the imported authenticator calls.
type secretReader func(name string) (*corev1.Secret, error)

func (read secretReader) Get(name string) (*corev1.Secret, error) { return read(name) }

func (secretReader) List(labels.Selector) ([]*corev1.Secret, error) {
	return nil, errors.ErrUnsupported
}
