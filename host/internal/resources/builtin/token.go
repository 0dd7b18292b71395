package builtin

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/registry/authentication/tokenreview"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/token"
)

// issueTokens adds serviceaccounts/token.
func (b *builder) issueTokens(accounts *catalog.Resource) []*catalog.Resource {
	requests := &token.Requests{
		Accounts: accounts.Stored, Pods: b.objects["pods"], Secrets: b.objects["secrets"], Nodes: b.objects["minions"],
		Issuer: b.Issuer,
	}
	resource := b.subresource(accounts, "token", authenticationv1.SchemeGroupVersion.WithKind("TokenRequest"))
	resource.Create, resource.KeepsUID = requests.CreateFor, true
	return []*catalog.Resource{resource}
}

// tokenReviews looks the server's audiences up for each review, since a reload can change them.
type tokenReviews struct{ *builder }

func (t tokenReviews) Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc,
	options *metav1.CreateOptions) (runtime.Object, error) {
	return tokenreview.NewREST(t.Authenticator, t.Issuer(ctx).Audiences()).Create(ctx, object, validate, options)
}
