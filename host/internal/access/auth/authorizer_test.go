package auth

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// podReader returns caches in which ann may get pods.
func podReader(t *testing.T) informers.SharedInformerFactory {
	t.Helper()
	factory := informers.NewSharedInformerFactory(nil, 0)
	meta := metav1.ObjectMeta{Name: "reader"}
	must(t, factory.Rbac().V1().ClusterRoles().Informer().GetStore().Add(&rbacv1.ClusterRole{
		ObjectMeta: meta,
		Rules:      []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"pods"}}},
	}))
	must(t, factory.Rbac().V1().ClusterRoleBindings().Informer().GetStore().Add(&rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "reader"},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "ann"}},
	}))
	return factory
}

func TestModes(t *testing.T) {
	users := []user.Info{
		&user.DefaultInfo{Name: "ann"}, &user.DefaultInfo{Name: "bob"},
		&user.DefaultInfo{Name: "admin", Groups: []string{"system:masters"}}, identity.Host(), identity.Plugin("cacher"),
	}
	for names, want := range map[string][]bool{
		"RBAC":             {true, false, true, true, true},
		"AlwaysDeny":       {false, false, true, true, true},
		"AlwaysDeny RBAC":  {true, false, true, true, true},
		"RBAC AlwaysAllow": {true, true, true, true, true},
	} {
		a := newAuth(t, setup{Modes: strings.Fields(names), Informers: podReader(t)})
		var got []bool
		for _, who := range users {
			decision, _, err := a.Authorizer.Authorize(t.Context(), authorizer.AttributesRecord{User: who, Verb: "get", Resource: "pods", ResourceRequest: true})
			must(t, err)
			got = append(got, decision == authorizer.DecisionAllow)
		}
		if !slices.Equal(got, want) || a.RBAC != strings.Contains(names, "RBAC") {
			t.Errorf("%s: got %v and RBAC %v, want %v", names, got, a.RBAC, want)
		}
	}
}

func TestRuleResolver(t *testing.T) {
	a := newAuth(t, setup{Modes: []string{"RBAC"}, Informers: podReader(t)})
	rules, _, _, err := a.RuleResolver.RulesFor(t.Context(), &user.DefaultInfo{Name: "ann"}, "default")
	must(t, err)
	if len(rules) != 1 || !slices.Equal(rules[0].GetResources(), []string{"pods"}) {
		t.Errorf("got %v", rules)
	}
}

func TestBadModes(t *testing.T) {
	for names, want := range map[string]string{
		"": "no authorization mode", "ABAC RBAC": `"ABAC" is not supported`, "rbac": `"rbac" is not supported`, "RBAC RBAC": `"RBAC" is listed twice`,
	} {
		if _, err := Read(config.Authentication{}, config.Authorization{Modes: strings.Fields(names)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("[%s]: got %v, want %q", names, err, want)
		}
	}
}
