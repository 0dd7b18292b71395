package roles

import (
	"reflect"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestGatherTakesEachRuleOnceAndNoneOfItsOwn(t *testing.T) {
	role := func(name, part string, verbs ...string) rbacv1.ClusterRole {
		r := rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"part": part}}}
		for _, verb := range verbs {
			r.Rules = append(r.Rules, rbacv1.PolicyRule{Verbs: []string{verb}})
		}
		return r
	}
	whole := role("whole", "first", "escalate")
	whole.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{
		{MatchLabels: map[string]string{"part": "first"}}, {MatchLabels: map[string]string{"part": "second"}},
	}}
	got, err := gather(&whole, []rbacv1.ClusterRole{
		role("a", "second", "list", "get"), role("b", "first", "get"), role("c", "none", "delete"), whole,
	})
	if want := role("", "", "get", "list").Rules; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}
