package auth

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/kubernetes/pkg/apis/authentication"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
)

func TestAnAcceptedTokenIsNotCheckedAgain(t *testing.T) {
	meta := metav1.ObjectMeta{Namespace: "default", Name: "robot", UID: "1"}
	client := fake.NewClientset(&corev1.ServiceAccount{ObjectMeta: meta})
	// The informers never start, so each check reads the account through the client.
	a := newAuth(t, setup{Client: client.CoreV1(), Informers: informers.NewSharedInformerFactory(client, 0)})
	spec := &authentication.TokenRequestSpec{Audiences: a.Issuer(t.Context()).Audiences(), ExpirationSeconds: 3600}
	token, err := a.Issuer(t.Context()).Issue(t.Context(), accounts.Subject{Account: &core.ServiceAccount{ObjectMeta: meta}}, spec)
	must(t, err)
	for range 20 {
		response, ok, err := a.Authenticator.AuthenticateRequest(newRequest(t.Context(), token))
		if !ok || response.User.GetName() != "system:serviceaccount:default:robot" {
			t.Fatalf("got %v, %v", response, err)
		}
	}
	if checks := len(client.Actions()); checks != 1 {
		t.Errorf("the token was checked %d times", checks)
	}
}

func TestAnOutageDoesNotRevokeABoundToken(t *testing.T) {
	meta := metav1.ObjectMeta{Namespace: "default", Name: "robot", UID: "1"}
	for cause, unverifiable := range map[error]bool{
		apierrors.NewServiceUnavailable("storage is down"):      true,
		apierrors.NewNotFound(corev1.Resource("pods"), "robot"): false,
	} {
		client := fake.NewClientset(&corev1.ServiceAccount{ObjectMeta: meta})
		client.PrependReactor("get", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, cause })
		a := newAuth(t, setup{Client: client.CoreV1(), Informers: informers.NewSharedInformerFactory(client, 0)})
		spec := &authentication.TokenRequestSpec{Audiences: a.Issuer(t.Context()).Audiences(), ExpirationSeconds: 3600}
		subject := accounts.Subject{Account: &core.ServiceAccount{ObjectMeta: meta}, Pod: &core.Pod{ObjectMeta: meta}}
		token, err := a.Issuer(t.Context()).Issue(t.Context(), subject, spec)
		must(t, err)
		_, ok, err := a.Authenticator.AuthenticateRequest(newRequest(t.Context(), token))
		if ok || err == nil || errors.Is(err, identity.ErrUnverifiable) != unverifiable {
			t.Errorf("after %q: accepted %t, with the error %v", cause, ok, err)
		}
	}
}
