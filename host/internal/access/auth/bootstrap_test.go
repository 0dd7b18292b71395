package auth

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// oneToken can only be listed and watched, and only for bootstrap tokens.
type oneToken struct {
	corev1client.SecretInterface
	lists atomic.Int32
}

func (o *oneToken) Secrets(string) corev1client.SecretInterface { return o }
func (*oneToken) IsWatchListSemanticsUnSupported() bool         { return true }

func (*oneToken) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewFake(), nil
}

func (o *oneToken) List(_ context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	o.lists.Add(1)
	if options.FieldSelector != "type=bootstrap.kubernetes.io/token" {
		return &corev1.SecretList{}, nil
	}
	return &corev1.SecretList{Items: []corev1.Secret{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "bootstrap-token-joiner"}, Type: corev1.SecretTypeBootstrapToken,
		Data: map[string][]byte{"token-id": []byte("joiner"), "token-secret": []byte("0123456789abcdef"), "usage-bootstrap-authentication": []byte("true")},
	}}}, nil
}

func TestBootstrapTokensCostOneListAndOnlyWhenOn(t *testing.T) {
	secrets := &oneToken{}
	tokens := &bootstrapTokens{client: secrets}
	accepted := func(id string) bool {
		_, ok, _ := tokens.AuthenticateToken(t.Context(), id+".0123456789abcdef")
		return ok
	}
	if accepted("joiner") || secrets.lists.Load() != 0 {
		t.Error("tokens were read while they are off")
	}
	tokens.enable(true)
	for i := range 20 {
		if accepted(fmt.Sprintf("%06d", i)) {
			t.Error("an unknown token was accepted")
		}
	}
	if !accepted("joiner") || secrets.lists.Load() != 1 {
		t.Errorf("want the token accepted after one list, made %d", secrets.lists.Load())
	}
	if tokens.enable(false); accepted("joiner") || tokens.running.Err() == nil {
		t.Error("the cache outlasted the setting")
	}
}
