package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/union"
	"k8s.io/client-go/informers"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac"
)

const (
	modeNode        = "Node"
	modeRBAC        = "RBAC"
	modeWebhook     = "Webhook"
	modeAlwaysAllow = "AlwaysAllow"
	modeAlwaysDeny  = "AlwaysDeny"
)

var modes = []string{modeNode, modeRBAC, modeWebhook, modeAlwaysAllow, modeAlwaysDeny}

type mode interface {
	authorizer.Authorizer
	authorizer.RuleResolver
}

type configuredAuthorizer struct {
	mode, name string
	// built is nil for the modes that read informers, which last for the whole run.
	built mode
}

func validateModes(names []string) error {
	choices := "choose from " + strings.Join(modes, ", ")
	if len(names) == 0 {
		return errors.New("no authorization mode is set: " + choices)
	}
	for i, name := range names {
		if !slices.Contains(modes, name) {
			return fmt.Errorf("authorization mode %q is not supported: %s", name, choices)
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("authorization mode %q is listed twice: remove one", name)
		}
	}
	return nil
}

func configure(listed []apiserver.AuthorizerConfiguration) ([]configuredAuthorizer, error) {
	configured := make([]configuredAuthorizer, len(listed))
	for i, entry := range listed {
		one := configuredAuthorizer{mode: string(entry.Type), name: entry.Name}
		switch one.mode {
		case modeAlwaysAllow:
			one.built = authorizerfactory.NewAlwaysAllowAuthorizer()
		case modeAlwaysDeny:
			one.built = authorizerfactory.NewAlwaysDenyAuthorizer()
		case modeWebhook:
			var err error
			if one.built, err = newAccessHook(entry.Name, *entry.Webhook); err != nil {
				return nil, fmt.Errorf("authorizer %q: %w", entry.Name, err)
			}
		}
		configured[i] = one
	}
	return configured, nil
}

// newAuthorizer asks about system:masters first. Internal identities are in that group, so no
// configured mode can lock the host out.
func (a *Auth) newAuthorizer(config *Config) (authorizer.Authorizer, authorizer.RuleResolver, error) {
	if config.uses(modeRBAC) != a.RBAC {
		return nil, nil, errors.New("the authorization mode RBAC can't be added or removed at a reload; " +
			"set it back, or restart the server")
	}
	authorizers := []union.NamedAuthorizer{{
		AuthorizerName: "kubernetes.io/system-privileged-group",
		Authorizer:     authorizerfactory.NewPrivilegedGroups(user.SystemPrivilegedGroup),
	}}
	var resolvers []authorizer.RuleResolver
	for _, one := range config.authorizers {
		if one.built == nil {
			one.built = a.cached[one.mode]
		}
		authorizers = append(authorizers, union.NamedAuthorizer{AuthorizerName: one.name, Authorizer: one.built})
		resolvers = append(resolvers, one.built)
	}
	all, err := union.New(authorizers...)
	if err != nil {
		return nil, nil, fmt.Errorf("combining the authorization modes: %w", err)
	}
	return all, union.NewRuleResolvers(resolvers...), nil
}

func newRBAC(factory informers.SharedInformerFactory) mode {
	kinds := factory.Rbac().V1()
	return rbac.New(
		&rbac.RoleGetter{Lister: kinds.Roles().Lister()},
		&rbac.RoleBindingLister{Lister: kinds.RoleBindings().Lister()},
		&rbac.ClusterRoleGetter{Lister: kinds.ClusterRoles().Lister()},
		&rbac.ClusterRoleBindingLister{Lister: kinds.ClusterRoleBindings().Lister()},
	)
}
