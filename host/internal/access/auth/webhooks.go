package auth

import (
	"errors"
	"fmt"

	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	tokencache "k8s.io/apiserver/pkg/authentication/token/cache"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	authorizationcel "k8s.io/apiserver/pkg/authorization/cel"
	webhookutil "k8s.io/apiserver/pkg/util/webhook"
	tokenwebhook "k8s.io/apiserver/plugin/pkg/authenticator/token/webhook"
	accesswebhook "k8s.io/apiserver/plugin/pkg/authorizer/webhook"
	accessmetrics "k8s.io/apiserver/plugin/pkg/authorizer/webhook/metrics"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/yamlfile"
)

// newTokenHook remembers the webhook's answers, but not its failures.
func newTokenHook(settings config.Authentication) (authenticator.Token, error) {
	hook := settings.Webhook
	connection, err := loadKubeconfig(hook.Kubeconfig)
	if err != nil {
		return nil, err
	}
	asked, err := tokenwebhook.New(connection, hook.Version, settings.ServiceAccounts.APIAudiences(),
		*tokenwebhook.DefaultRetryBackoff())
	if err != nil {
		return nil, err
	}
	return tokencache.New(asked, false, hook.CacheTTL, hook.CacheTTL), nil
}

func newAccessHook(name string, hook apiserver.WebhookConfiguration) (mode, error) {
	path := hook.ConnectionInfo.KubeConfigFile
	if path == nil {
		return nil, errors.New("connectionInfo.type InClusterConfig is not supported: use KubeConfigFile")
	}
	connection, err := loadKubeconfig(*path)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", *path, err)
	}
	if hook.Timeout.Duration > 0 {
		connection.Timeout = hook.Timeout.Duration
	}
	if !hook.CacheAuthorizedRequests {
		hook.AuthorizedTTL.Duration = 0
	}
	if !hook.CacheUnauthorizedRequests {
		hook.UnauthorizedTTL.Duration = 0
	}
	onFailure := authorizer.DecisionNoOpinion
	if hook.FailurePolicy == apiserver.FailurePolicyDeny {
		onFailure = authorizer.DecisionDeny
	}
	asked, err := accesswebhook.New(connection, hook.SubjectAccessReviewVersion, hook.AuthorizedTTL.Duration,
		hook.UnauthorizedTTL.Duration, *accesswebhook.DefaultRetryBackoff(), onFailure, hook.MatchConditions, name,
		accessmetrics.NoopAuthorizerMetrics{}, authorizationcel.NewDefaultCompiler())
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", *path, err)
	}
	return asked, nil
}

func loadKubeconfig(path string) (*rest.Config, error) {
	if err := yamlfile.CheckKubeconfig(path); err != nil {
		return nil, err
	}
	return webhookutil.LoadKubeconfig(path, nil)
}
