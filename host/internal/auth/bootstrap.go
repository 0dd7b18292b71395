package auth

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/kubernetes/plugin/pkg/auth/authenticator/token/bootstrap"
)

// bootstrapTokens reads the one Secret that a token names. Nodes join too seldom to pay for a cache.
func bootstrapTokens(client corev1client.SecretsGetter) authenticator.Token {
	return authenticator.TokenFunc(func(ctx context.Context, token string) (*authenticator.Response, bool, error) {
		secrets := secretReader(func(name string) (*corev1.Secret, error) {
			return client.Secrets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		})
		return bootstrap.NewTokenAuthenticator(secrets).AuthenticateToken(ctx, token)
	})
}

// secretReader is the half of a lister that the imported authenticator calls.
type secretReader func(name string) (*corev1.Secret, error)

func (read secretReader) Get(name string) (*corev1.Secret, error) { return read(name) }

func (secretReader) List(labels.Selector) ([]*corev1.Secret, error) {
	return nil, errors.ErrUnsupported
}
