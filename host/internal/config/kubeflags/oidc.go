package kubeflags

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

const defaultAlgorithm = "RS256"

// checkIssuer refuses an --oidc-* flag, even an empty one, that would have no effect. It may be a restriction.
func (c *Command) checkIssuer() error {
	for _, f := range flags {
		switch {
		case !strings.HasPrefix(f.name, "oidc-") || c.given[f.name] == nil:
		case c.text("authentication-config") != "":
			return fmt.Errorf("--authentication-config can't be used with --%s; remove one of them", f.name)
		case c.text("oidc-issuer-url") == "" || c.text("oidc-client-id") == "":
			return fmt.Errorf("--%s needs both --oidc-issuer-url and --oidc-client-id to have a value", f.name)
		}
	}
	return nil
}

// signingAlgorithms is never empty, which the setting takes for all.
func signingAlgorithms(given []string) ([]string, error) {
	names, err := list(given)
	if len(names) == 0 {
		names = []string{defaultAlgorithm}
	}
	return names, err
}

// writeIssuer restates the --oidc-* flags as an AuthenticationConfiguration.
func (c *Command) writeIssuer(scratch string) error {
	if c.text("oidc-issuer-url") == "" {
		return nil
	}
	issuer, err := c.issuer()
	if err != nil {
		return err
	}
	content, err := json.Marshal(apiserverv1.AuthenticationConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: "apiserver.config.k8s.io/v1", Kind: "AuthenticationConfiguration"},
		JWT:      []apiserverv1.JWTAuthenticator{issuer},
	})
	if err != nil {
		return err
	}
	path := filepath.Join(scratch, "oidc-flags.json")
	c.set("oidc-issuer-url", "authentication.configFile", path)
	return os.WriteFile(path, content, 0o600)
}

func (c *Command) issuer() (jwt apiserverv1.JWTAuthenticator, err error) {
	jwt.Issuer = apiserverv1.Issuer{URL: c.text("oidc-issuer-url"), Audiences: []string{c.text("oidc-client-id")}}
	if path := c.text("oidc-ca-file"); path != "" {
		authority, err := textfile.Read(path)
		if err != nil {
			return jwt, fmt.Errorf("--oidc-ca-file: %w", err)
		}
		jwt.Issuer.CertificateAuthority = string(authority)
	}
	username, groups := &jwt.ClaimMappings.Username, &jwt.ClaimMappings.Groups
	username.Claim, groups.Claim = cmp.Or(c.text("oidc-username-claim"), "sub"), c.text("oidc-groups-claim")
	username.Prefix = new(c.usernamePrefix(username.Claim))
	if groups.Claim != "" {
		groups.Prefix = new(c.text("oidc-groups-prefix"))
	}
	for _, required := range c.given["oidc-required-claim"] {
		name, value, found := strings.Cut(required, "=")
		if !found {
			return jwt, fmt.Errorf("--oidc-required-claim must be CLAIM=VALUE, but is %q", required)
		}
		jwt.ClaimValidationRules = append(jwt.ClaimValidationRules,
			apiserverv1.ClaimValidationRule{Claim: strings.TrimSpace(name), RequiredValue: strings.TrimSpace(value)})
	}
	return jwt, nil
}

// usernamePrefix keeps an issuer's users apart from all others, unless they are named by email or "-" forbids it.
func (c *Command) usernamePrefix(claim string) string {
	switch prefix := c.text("oidc-username-prefix"); {
	case prefix == "-":
		return ""
	case prefix != "" || claim == "email":
		return prefix
	default:
		return c.text("oidc-issuer-url") + "#"
	}
}
