package auth

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/apis/apiserver/install"
	"k8s.io/apiserver/pkg/apis/apiserver/validation"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	authenticationcel "k8s.io/apiserver/pkg/authentication/cel"
	authorizationcel "k8s.io/apiserver/pkg/authorization/cel"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/yamlfile"
)

// Config is one reading of the settings and of the files that they name.
type Config struct {
	settings    config.Authentication
	tokens      Tokens
	anonymous   apiserver.AnonymousAuthConfig
	issuers     []apiserver.JWTAuthenticator
	tokenHook   authenticator.Token
	authorizers []configuredAuthorizer
	// anonymousOverruled is set if the anonymous setting is true, and does not hold.
	anonymousOverruled bool
	// anonymousInFile is that section of the authentication config, or nil.
	anonymousInFile *apiserver.AnonymousAuthConfig
}

// Read checks all the files. It connects to nothing and starts nothing.
func Read(authentication config.Authentication, authorization config.Authorization) (c *Config, err error) {
	c = &Config{settings: authentication}
	if c.authorizers, err = readAuthorizers(authorization); err != nil {
		return nil, err
	}
	c.anonymousOverruled = authentication.Anonymous && c.uses(modeAlwaysAllow)
	c.anonymous.Enabled = authentication.Anonymous && !c.anonymousOverruled
	if authentication.TokenFile != "" {
		if c.tokens, err = ReadTokenFile(authentication.TokenFile); err != nil {
			return nil, err
		}
	}
	if path := authentication.ConfigFile; path != "" {
		if err := c.readAuthenticationFile(path); err != nil {
			return nil, fmt.Errorf("authentication config %s: %w", path, err)
		}
	}
	if path := authentication.Webhook.Kubeconfig; path != "" {
		if c.tokenHook, err = newTokenHook(authentication); err != nil {
			return nil, fmt.Errorf("token webhook kubeconfig %s: %w", path, err)
		}
	}
	return c, accounts.Check(authentication.ServiceAccounts)
}

func (c *Config) uses(mode string) bool {
	return slices.ContainsFunc(c.authorizers, func(a configuredAuthorizer) bool { return a.mode == mode })
}

func (c *Config) readAuthenticationFile(path string) error {
	file, err := decodeFile[*apiserver.AuthenticationConfiguration](path, "AuthenticationConfiguration")
	if err != nil {
		return err
	}
	compiler := authenticationcel.NewDefaultCompiler()
	problems := validation.ValidateAuthenticationConfiguration(compiler, file, c.settings.ServiceAccounts.Issuers)
	if len(problems) > 0 {
		return withoutPasswords(problems)
	}
	for i, jwt := range file.JWT {
		if jwt.Issuer.EgressSelectorType != "" {
			return fmt.Errorf("jwt[%d].issuer.egressSelectorType is not supported: remove it", i)
		}
	}
	c.issuers, c.anonymousInFile = file.JWT, file.Anonymous
	if file.Anonymous != nil {
		if file.Anonymous.Enabled && !c.settings.Anonymous {
			return errors.New("it enables anonymous requests, but authentication.anonymous is false: " +
				"change one of them")
		}
		c.anonymous, c.anonymousOverruled = *file.Anonymous, false
	}
	return nil
}

func readAuthorizers(settings config.Authorization) ([]configuredAuthorizer, error) {
	if settings.ConfigFile != "" {
		authorizers, err := readAuthorizationFile(settings.ConfigFile)
		if err != nil {
			return nil, fmt.Errorf("authorization config %s: %w", settings.ConfigFile, err)
		}
		return authorizers, nil
	}
	if err := validateModes(settings.Modes); err != nil {
		return nil, err
	}
	var listed []apiserver.AuthorizerConfiguration
	for _, mode := range settings.Modes {
		entry := apiserver.AuthorizerConfiguration{Type: apiserver.AuthorizerType(mode), Name: strings.ToLower(mode)}
		if hook := settings.Webhook; mode == modeWebhook {
			entry.Webhook = &apiserver.WebhookConfiguration{
				AuthorizedTTL: metav1.Duration{Duration: hook.AuthorizedTTL}, CacheAuthorizedRequests: true,
				UnauthorizedTTL: metav1.Duration{Duration: hook.UnauthorizedTTL}, CacheUnauthorizedRequests: true,
				SubjectAccessReviewVersion: hook.Version,
				ConnectionInfo:             apiserver.WebhookConnectionInfo{KubeConfigFile: &hook.Kubeconfig},
			}
		}
		listed = append(listed, entry)
	}
	return configure(listed)
}

func readAuthorizationFile(path string) ([]configuredAuthorizer, error) {
	file, err := decodeFile[*apiserver.AuthorizationConfiguration](path, "AuthorizationConfiguration")
	if err != nil {
		return nil, err
	}
	compiler, repeatable := authorizationcel.NewDefaultCompiler(), sets.New(modeWebhook)
	problems := validation.ValidateAuthorizationConfiguration(compiler, nil, file, sets.New(modes...), repeatable)
	if len(problems) > 0 {
		return nil, problems.ToAggregate()
	}
	return configure(file.Authorizers)
}

func decodeFile[File runtime.Object](path, kind string) (File, error) {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	return yamlfile.Load[File](path, scheme, "apiserver.config.k8s.io/v1", kind)
}

// withoutPasswords joins the problems, and leaves out the URLs that may hold credentials.
func withoutPasswords(problems field.ErrorList) error {
	for _, problem := range problems {
		text, _ := problem.BadValue.(string)
		if strings.HasSuffix(strings.ToLower(problem.Field), "url") && strings.ContainsAny(text, "@?") {
			problem.BadValue = field.OmitValueType{}
			if strings.Contains(problem.Detail, strconv.Quote(text)) {
				problem.Detail = "must be a URL with no user, password or query"
			}
		}
	}
	return problems.ToAggregate()
}
