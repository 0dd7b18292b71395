package config

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// ServiceAccounts says how ServiceAccount tokens are signed and checked.
type ServiceAccounts struct {
	// Issuers are all accepted. New tokens name the first.
	Issuers []string `koanf:"issuers"`
	// Audiences are the names that this server answers to in a token. Empty means Issuers.
	Audiences []string `koanf:"audiences"`
	// SigningKeyFile is empty for a key that the server makes.
	SigningKeyFile string `koanf:"signingKeyFile" path:"true"`
	// KeyFiles hold further keys that verify.
	KeyFiles []string `koanf:"keyFiles" path:"true"`
	JWKSURI  string   `koanf:"jwksURI"`
	// MaxExpiration is zero for no limit.
	MaxExpiration    time.Duration `koanf:"maxExpiration"`
	ExtendExpiration bool          `koanf:"extendExpiration"`
	// Lookup makes a token from a Secret valid only while that Secret holds it.
	Lookup bool `koanf:"lookup"`
}

// RequestHeader says which proxies may name a request's user, and in which headers.
type RequestHeader struct {
	// ClientCAFile is empty if none may.
	ClientCAFile string `koanf:"clientCAFile" path:"true"`
	// AllowedNames are common names. Empty means any.
	AllowedNames        []string `koanf:"allowedNames"`
	UsernameHeaders     []string `koanf:"usernameHeaders"`
	UIDHeaders          []string `koanf:"uidHeaders"`
	GroupHeaders        []string `koanf:"groupHeaders"`
	ExtraHeaderPrefixes []string `koanf:"extraHeaderPrefixes"`
}

// TokenWebhook is a server that is sent a TokenReview for each token that nothing else knows.
type TokenWebhook struct {
	Kubeconfig string        `koanf:"kubeconfig" path:"true"`
	Version    string        `koanf:"version"`
	CacheTTL   time.Duration `koanf:"cacheTTL"`
}

// AccessWebhook is the server that the Webhook mode sends SubjectAccessReviews to.
type AccessWebhook struct {
	Kubeconfig      string        `koanf:"kubeconfig" path:"true"`
	Version         string        `koanf:"version"`
	AuthorizedTTL   time.Duration `koanf:"authorizedTTL"`
	UnauthorizedTTL time.Duration `koanf:"unauthorizedTTL"`
}

func (v *validator) notNegative(key string, value time.Duration) {
	v.require(value >= 0, key, "can't be negative, but is %s", value)
}

func (v *validator) authentication(s Authentication) {
	v.serviceAccounts(s.ServiceAccounts)
	v.requestHeader(s.RequestHeader)
	v.oneOf("authentication.webhook.version", s.Webhook.Version, "v1", "v1beta1")
	v.notNegative("authentication.webhook.cacheTTL", s.Webhook.CacheTTL)
}

func (v *validator) requestHeader(s RequestHeader) {
	const key = "authentication.requestHeader."
	v.require(s.ClientCAFile != "" || len(s.AllowedNames) == 0, key+"allowedNames", "has no effect without %sclientCAFile", key)
	v.require(len(s.UsernameHeaders) > 0, key+"usernameHeaders", "must name at least one header, such as X-Remote-User")
	v.distinct(key+"allowedNames", s.AllowedNames)
	for setting, headers := range map[string][]string{
		"usernameHeaders": s.UsernameHeaders, "uidHeaders": s.UIDHeaders, "groupHeaders": s.GroupHeaders, "extraHeaderPrefixes": s.ExtraHeaderPrefixes,
	} {
		for _, header := range headers {
			v.require(httpguts.ValidHeaderFieldName(header), key+setting, "must hold names of headers, but has %q", header)
		}
	}
}

func (v *validator) authorization(s Authorization) {
	const key = "authorization."
	v.require(s.ConfigFile == "" || slices.Equal(s.Modes, []string{"RBAC"}), key+"modes", "has no effect beside authorization.configFile; remove one of them")
	hooked := slices.Contains(s.Modes, "Webhook")
	v.require(!hooked || s.Webhook.Kubeconfig != "", key+"modes", "names Webhook, which needs authorization.webhook.kubeconfig")
	v.require(hooked || s.Webhook.Kubeconfig == "", key+"webhook.kubeconfig", "has no effect unless authorization.modes names Webhook")
	v.oneOf(key+"webhook.version", s.Webhook.Version, "v1", "v1beta1")
	v.notNegative(key+"webhook.authorizedTTL", s.Webhook.AuthorizedTTL)
	v.notNegative(key+"webhook.unauthorizedTTL", s.Webhook.UnauthorizedTTL)
}

func (v *validator) serviceAccounts(s ServiceAccounts) {
	const key = "authentication.serviceAccounts."
	v.require(len(s.Issuers) > 0, key+"issuers", "must name at least one issuer, such as https://kubernetes.default.svc")
	v.distinct(key+"issuers", s.Issuers)
	v.distinct(key+"audiences", s.Audiences)
	v.distinct(key+"keyFiles", s.KeyFiles)
	v.require(s.JWKSURI == "" || strings.HasPrefix(s.JWKSURI, "https://"), key+"jwksURI", "must be an https URL, but is %q", s.JWKSURI)
	v.require(s.MaxExpiration == 0 || s.MaxExpiration >= time.Hour && s.MaxExpiration <= 1<<32*time.Second,
		key+"maxExpiration", "must be 0s for no limit, or from 1h to 2^32 seconds, but is %s", s.MaxExpiration)
}

// APIAudiences are the names that this server answers to in a token.
func (s ServiceAccounts) APIAudiences() []string {
	if len(s.Audiences) == 0 {
		return s.Issuers
	}
	return s.Audiences
}
