package auth

import (
	"context"
	"net/http"
	"sync/atomic"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
)

type checksKey struct{}

// Bind has every question about a request answered by c, whatever a reload does meanwhile: the
// chain's, and those of admission, of the kinds and of reviews. Otherwise a credential that only the
// old settings accept could be given a right that only the new ones grant.
func (c *Checks) Bind(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), checksKey{}, c)))
	})
}

// current is the lasting form of Checks, for the parts that are built only once.
type current struct{ atomic.Pointer[Checks] }

func (c *current) of(ctx context.Context) *Checks {
	if bound, ok := ctx.Value(checksKey{}).(*Checks); ok {
		return bound
	}
	return c.Load()
}

// about also finds the request behind a question from CEL, whose imported library passes no context on.
func (c *current) about(ctx context.Context, asked authorizer.Attributes) *Checks {
	if who, ok := asked.GetUser().(identity.Requester); ok {
		ctx = who.Request
	}
	return c.of(ctx)
}

func (c *current) AuthenticateRequest(r *http.Request) (*authenticator.Response, bool, error) {
	return c.of(r.Context()).authenticator.AuthenticateRequest(r)
}

func (c *current) Authorize(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	return c.about(ctx, asked).authorizer.Authorize(ctx, asked)
}

func (c *current) ConditionsAwareAuthorize(
	ctx context.Context, asked authorizer.Attributes,
) authorizer.ConditionsAwareDecision {
	return c.about(ctx, asked).authorizer.ConditionsAwareAuthorize(ctx, asked)
}

func (c *current) EvaluateConditions(
	ctx context.Context, decision authorizer.ConditionsAwareDecision, data authorizer.ConditionsData,
) (authorizer.Decision, string, error) {
	return c.of(ctx).authorizer.EvaluateConditions(ctx, decision, data)
}

func (c *current) RulesFor(
	ctx context.Context, who user.Info, namespace string,
) ([]authorizer.ResourceRuleInfo, []authorizer.NonResourceRuleInfo, bool, error) {
	return c.of(ctx).rules.RulesFor(ctx, who, namespace)
}
