package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/union"
	"k8s.io/client-go/informers"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac"
)

const (
	modeRBAC        = "RBAC"
	modeAlwaysAllow = "AlwaysAllow"
	modeAlwaysDeny  = "AlwaysDeny"
)

type mode interface {
	authorizer.Authorizer
	authorizer.RuleResolver
}

var modes = map[string]func(informers.SharedInformerFactory) mode{
	modeRBAC:        newRBAC,
	modeAlwaysAllow: func(informers.SharedInformerFactory) mode { return authorizerfactory.NewAlwaysAllowAuthorizer() },
	modeAlwaysDeny:  func(informers.SharedInformerFactory) mode { return authorizerfactory.NewAlwaysDenyAuthorizer() },
}

// ValidateModes refuses an empty list, and any mode that is unsupported or repeated.
func ValidateModes(names []string) error {
	const choices = "choose from RBAC, AlwaysAllow and AlwaysDeny"
	if len(names) == 0 {
		return errors.New("no authorization mode is set: " + choices)
	}
	for i, name := range names {
		if modes[name] == nil {
			return fmt.Errorf("authorization mode %q is not supported: %s", name, choices)
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("authorization mode %q is listed twice: remove one", name)
		}
	}
	return nil
}

// newAuthorizer asks about system:masters first. Internal identities are in that group, so no
// configured mode can lock the host out.
func newAuthorizer(names []string, factory informers.SharedInformerFactory) (authorizer.Authorizer, authorizer.RuleResolver, error) {
	authorizers := []union.NamedAuthorizer{{
		AuthorizerName: "kubernetes.io/system-privileged-group",
		Authorizer:     authorizerfactory.NewPrivilegedGroups(user.SystemPrivilegedGroup),
	}}
	var resolvers []authorizer.RuleResolver
	for _, name := range names {
		built := modes[name](factory)
		authorizers = append(authorizers, union.NamedAuthorizer{AuthorizerName: strings.ToLower(name), Authorizer: built})
		resolvers = append(resolvers, built)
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
