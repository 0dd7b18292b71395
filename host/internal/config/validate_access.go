package config

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

func (v *validator) authentication(s Authentication) {
	v.serviceAccounts(s.ServiceAccounts)
	v.requestHeader(s.RequestHeader)
	v.oneOf("authentication.webhook.version", s.Webhook.Version, "v1", "v1beta1")
	v.notNegative("authentication.webhook.cacheTTL", s.Webhook.CacheTTL)
	for _, name := range s.SigningAlgorithms {
		v.oneOf("authentication.signingAlgorithms", name,
			"RS256", "RS384", "RS512", "ES256", "ES384", "ES512", "PS256", "PS384", "PS512")
	}
}

func (v *validator) serviceAccounts(s ServiceAccounts) {
	const key = "authentication.serviceAccounts."
	v.require(len(s.Issuers) > 0,
		key+"issuers", "must name at least one issuer, such as https://kubernetes.default.svc")
	v.distinct(key+"issuers", s.Issuers)
	v.distinct(key+"audiences", s.Audiences)
	v.distinct(key+"keyFiles", s.KeyFiles)
	v.require(s.JWKSURI == "" || strings.HasPrefix(s.JWKSURI, "https://"),
		key+"jwksURI", "must be an https URL, but is %q", s.JWKSURI)
	v.require(s.MaxExpiration == 0 || s.MaxExpiration >= time.Hour && s.MaxExpiration <= 1<<32*time.Second,
		key+"maxExpiration", "must be 0s for no limit, or from 1h to 2^32 seconds, but is %s", s.MaxExpiration)
}

func (v *validator) requestHeader(s RequestHeader) {
	const key = "authentication.requestHeader."
	v.require(s.ClientCAFile != "" || len(s.AllowedNames) == 0,
		key+"allowedNames", "has no effect without %sclientCAFile", key)
	v.require(len(s.UsernameHeaders) > 0, key+"usernameHeaders", "must name at least one header, such as X-Remote-User")
	v.distinct(key+"allowedNames", s.AllowedNames)
	v.headers(key+"usernameHeaders", s.UsernameHeaders)
	v.headers(key+"uidHeaders", s.UIDHeaders)
	v.headers(key+"groupHeaders", s.GroupHeaders)
	v.headers(key+"extraHeaderPrefixes", s.ExtraHeaderPrefixes)
}

func (v *validator) headers(key string, names []string) {
	for _, name := range names {
		v.require(httpguts.ValidHeaderFieldName(name), key, "must hold names of headers, but has %q", name)
	}
}

func (v *validator) authorization(s Authorization) {
	const key = "authorization."
	v.distinct(key+"modes", s.Modes)
	v.require(len(s.Modes) > 0, key+"modes", "must name at least one mode, such as RBAC")
	// A config file that was copied from an earlier release spells out that release's default.
	untouched := slices.Equal(s.Modes, []string{"Node", "RBAC"}) || slices.Equal(s.Modes, []string{"RBAC"})
	v.require(s.ConfigFile == "" || untouched,
		key+"modes", "has no effect beside authorization.configFile; remove one of them")
	hooked := slices.Contains(s.Modes, "Webhook")
	v.require(!hooked || s.Webhook.Kubeconfig != "",
		key+"modes", "names Webhook, which needs authorization.webhook.kubeconfig")
	v.require(hooked || s.Webhook.Kubeconfig == "",
		key+"webhook.kubeconfig", "has no effect unless authorization.modes names Webhook")
	v.oneOf(key+"webhook.version", s.Webhook.Version, "v1", "v1beta1")
	v.notNegative(key+"webhook.authorizedTTL", s.Webhook.AuthorizedTTL)
	v.notNegative(key+"webhook.unauthorizedTTL", s.Webhook.UnauthorizedTTL)
}

func (v *validator) audit(s *Settings) {
	a := &s.Audit
	v.require(a.PolicyFile != "" || a.Path == "", "audit.path", "has no effect without audit.policyFile")
	v.require(a.PolicyFile == "" || slices.Contains(s.Chain, "audit"),
		"audit.policyFile", "has no effect without the audit stage; add it to chain")
	v.require(a.MaxSizeMB >= 0, "audit.maxSizeMB", "can't be negative")
	v.require(a.MaxBackups >= 0, "audit.maxBackups", "can't be negative")
	v.require(a.MaxAge >= 0 && a.MaxAge%(24*time.Hour) == 0,
		"audit.maxAge", "must be a whole number of days, such as 720h, but is %s", a.MaxAge)
	if a.PolicyFile != "" && a.Path == "" {
		a.Path = filepath.Join(s.DataDir, "audit.log")
	}
}
