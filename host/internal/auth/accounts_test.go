package auth

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/kubernetes/pkg/apis/authentication"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/auth/accounts"
)

func TestAnAcceptedTokenIsNotCheckedAgain(t *testing.T) {
	meta := metav1.ObjectMeta{Namespace: "default", Name: "robot", UID: "1"}
	client := fake.NewClientset(&corev1.ServiceAccount{ObjectMeta: meta})
	// The informers never start, so each check reads the account through the client.
	a := newAuth(t, setup{Client: client.CoreV1(), Informers: informers.NewSharedInformerFactory(client, 0)})
	spec := &authentication.TokenRequestSpec{Audiences: a.Issuer().Audiences(), ExpirationSeconds: 3600}
	token, err := a.Issuer().Issue(t.Context(), accounts.Subject{Account: &core.ServiceAccount{ObjectMeta: meta}}, spec)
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
