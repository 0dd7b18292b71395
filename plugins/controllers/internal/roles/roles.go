// Package roles fills in the rules of ClusterRoles that have an aggregation rule.
package roles

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/mirror"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

// manager is the controller manager's name for this job, so that the two hand the field to each other.
const manager = "clusterrole-aggregation-controller"

var clusterRoles = api.Builtin(rbacv1.GroupName, "clusterroles", false)

// New subscribes to the mirror, and returns a queue that looks at all ClusterRoles whenever one changes.
func New(env mirror.Env) *kube.Queue[string] {
	work := func(ctx context.Context, _ string) error { return aggregate(ctx, env.Client) }
	queue := kube.NewQueue(work, kube.QueueOptions{Workers: 1, Logger: env.Logger})
	env.Mirror.Subscribe(func(change mirror.Change) {
		if change.Object().Kind == (schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}) {
			queue.Add(clusterRoles.Resource)
		}
	})
	return queue
}

func aggregate(ctx context.Context, client *api.Client) error {
	var list rbacv1.ClusterRoleList
	if err := client.Get(ctx, clusterRoles.Path("", ""), &list); err != nil {
		return err
	}
	var failures error
	for i := range list.Items {
		role := &list.Items[i]
		if role.AggregationRule == nil {
			continue
		}
		rules, err := gather(role, list.Items)
		if err == nil && !slices.EqualFunc(rules, role.Rules, sameRule) {
			// Later roles see these rules. Otherwise two that select each other would swap theirs for ever.
			role.Rules = rules
			err = client.Apply(ctx, clusterRoles.Path("", role.Name), manager, rbacv1.ClusterRole{
				TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
				ObjectMeta: metav1.ObjectMeta{Name: role.Name, UID: role.UID, ResourceVersion: role.ResourceVersion},
				Rules:      rules,
			})
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("ClusterRole %s: %w", role.Name, err))
		}
	}
	return failures
}

// gather returns the rules that target selects, each once: by selector, and then in the order of all.
func gather(target *rbacv1.ClusterRole, all []rbacv1.ClusterRole) ([]rbacv1.PolicyRule, error) {
	rules := []rbacv1.PolicyRule{}
	for _, written := range target.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&written)
		if err != nil {
			return nil, err
		}
		for _, source := range all {
			if source.Name == target.Name || !selector.Matches(labels.Set(source.Labels)) {
				continue
			}
			for _, rule := range source.Rules {
				if !slices.ContainsFunc(rules, func(held rbacv1.PolicyRule) bool { return sameRule(held, rule) }) {
					rules = append(rules, rule)
				}
			}
		}
	}
	return rules, nil
}

func sameRule(a, b rbacv1.PolicyRule) bool {
	return slices.Equal(a.Resources, b.Resources) && slices.Equal(a.Verbs, b.Verbs) &&
		slices.Equal(a.APIGroups, b.APIGroups) && slices.Equal(a.ResourceNames, b.ResourceNames) &&
		slices.Equal(a.NonResourceURLs, b.NonResourceURLs)
}
