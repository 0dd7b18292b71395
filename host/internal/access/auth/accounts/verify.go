package accounts

import (
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/token/union"
	"k8s.io/client-go/informers"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/kubernetes/pkg/serviceaccount"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
)

// Authenticator checks bound tokens, and the older kind that is kept in a Secret.
func (i *Issuer) Authenticator(objects *Objects) (authenticator.Token, error) {
	legacy, err := serviceaccount.NewLegacyValidator(i.settings.Lookup, objects, objects.client)
	if err != nil {
		return nil, err
	}
	return withOutages(union.New(
		serviceaccount.JWTTokenAuthenticator([]string{serviceaccount.LegacyIssuer}, i.keys, i.Audiences(), legacy),
		serviceaccount.JWTTokenAuthenticator(i.settings.Issuers, i.keys, i.Audiences(),
			serviceaccount.NewValidator(objects)),
	)), nil
}

type outageKey struct{}

// withOutages tells a failed read from a missing object. The imported validators take both for a
// revoked token, and a client that gets 401 may give its credential up.
func withOutages(tokens authenticator.Token) authenticator.Token {
	return authenticator.TokenFunc(func(ctx context.Context, token string) (*authenticator.Response, bool, error) {
		var outage error
		response, ok, err := tokens.AuthenticateToken(context.WithValue(ctx, outageKey{}, &outage), token)
		if !ok && outage != nil {
			err = fmt.Errorf("%w: %w", identity.ErrUnverifiable, outage)
		}
		return response, ok, err
	})
}

// Objects finds what a token is bound to. It reads the listers that admission has anyway, and
// storage for what they have not seen yet. Secrets are always read from the API: few tokens depend on
// one, and a cache would have to decode them all.
type Objects struct {
	client   corev1client.CoreV1Interface
	accounts corev1listers.ServiceAccountLister
	pods     corev1listers.PodLister
	nodes    corev1listers.NodeLister
}

// NewObjects must be called before the factory is started.
func NewObjects(client corev1client.CoreV1Interface, factory informers.SharedInformerFactory) *Objects {
	kinds := factory.Core().V1()
	return &Objects{
		client: client, accounts: kinds.ServiceAccounts().Lister(), pods: kinds.Pods().Lister(),
		nodes: kinds.Nodes().Lister(),
	}
}

type liveGetter[T any] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (*T, error)
}

func cachedOrLive[T any](
	ctx context.Context, name string, cached func(string) (*T, error), live liveGetter[T],
) (*T, error) {
	if object, err := cached(name); err == nil {
		return object, nil
	}
	return read(ctx, name, live)
}

func read[T any](ctx context.Context, name string, live liveGetter[T]) (*T, error) {
	object, err := live.Get(ctx, name, metav1.GetOptions{})
	if outage, ok := ctx.Value(outageKey{}).(*error); ok && err != nil && !apierrors.IsNotFound(err) {
		*outage = err
	}
	return object, err
}

// GetServiceAccount implements serviceaccount.ServiceAccountTokenGetter.
func (o *Objects) GetServiceAccount(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error) {
	return cachedOrLive(ctx, name, o.accounts.ServiceAccounts(namespace).Get, o.client.ServiceAccounts(namespace))
}

// GetPod implements serviceaccount.ServiceAccountTokenGetter.
func (o *Objects) GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return cachedOrLive(ctx, name, o.pods.Pods(namespace).Get, o.client.Pods(namespace))
}

// GetNode implements serviceaccount.ServiceAccountTokenGetter.
func (o *Objects) GetNode(ctx context.Context, name string) (*corev1.Node, error) {
	return cachedOrLive(ctx, name, o.nodes.Get, o.client.Nodes())
}

// GetSecret implements serviceaccount.ServiceAccountTokenGetter.
func (o *Objects) GetSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	return read(ctx, name, o.client.Secrets(namespace))
}

var errWebhookBound = errors.New("tokens bound to a webhook configuration are not supported")

// GetValidatingWebhookConfiguration implements serviceaccount.ServiceAccountTokenGetter.
func (*Objects) GetValidatingWebhookConfiguration(
	context.Context, string,
) (*admissionv1.ValidatingWebhookConfiguration, error) {
	return nil, errWebhookBound
}

// GetMutatingWebhookConfiguration implements serviceaccount.ServiceAccountTokenGetter.
func (*Objects) GetMutatingWebhookConfiguration(
	context.Context, string,
) (*admissionv1.MutatingWebhookConfiguration, error) {
	return nil, errWebhookBound
}
