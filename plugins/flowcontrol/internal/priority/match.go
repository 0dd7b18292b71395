package priority

import (
	"slices"
	"strings"

	api "k8s.io/api/flowcontrol/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
)

const wildcard = "*"

func matches(schema *api.FlowSchema, r *flowcontrol.Request) bool {
	for i := range schema.Spec.Rules {
		rule := &schema.Spec.Rules[i]
		if !slices.ContainsFunc(rule.Subjects, func(subject api.Subject) bool { return isSubject(subject, r) }) {
			continue
		}
		byResource := func(rule api.ResourcePolicyRule) bool { return coversResource(rule, r) }
		byPath := func(rule api.NonResourcePolicyRule) bool { return coversPath(rule, r) }
		if r.Resource != "" && slices.ContainsFunc(rule.ResourceRules, byResource) ||
			r.Resource == "" && slices.ContainsFunc(rule.NonResourceRules, byPath) {
			return true
		}
	}
	return false
}

func isSubject(subject api.Subject, r *flowcontrol.Request) bool {
	switch {
	case subject.User != nil:
		return subject.User.Name == wildcard || subject.User.Name == r.User
	case subject.Group != nil:
		return subject.Group.Name == wildcard || slices.Contains(r.Groups, subject.Group.Name)
	case subject.ServiceAccount != nil:
		account, isAccount := strings.CutPrefix(r.User, serviceaccount.ServiceAccountUsernamePrefix)
		namespace, name, named := strings.Cut(account, serviceaccount.ServiceAccountUsernameSeparator)
		wanted := subject.ServiceAccount
		return isAccount && named && namespace == wanted.Namespace && (wanted.Name == wildcard || wanted.Name == name)
	}
	return false
}

func coversResource(rule api.ResourcePolicyRule, r *flowcontrol.Request) bool {
	resource := r.Resource
	if r.Subresource != "" {
		resource += "/" + r.Subresource
	}
	inScope := rule.ClusterScope
	if r.Namespace != "" {
		inScope = lists(rule.Namespaces, r.Namespace)
	}
	return inScope && lists(rule.Verbs, r.Verb) && lists(rule.APIGroups, r.APIGroup) && lists(rule.Resources, resource)
}

// coversPath takes "/a", "/a/" and "/a/*" alike to cover all that is below /a/.
func coversPath(rule api.NonResourcePolicyRule, r *flowcontrol.Request) bool {
	return lists(rule.Verbs, r.Verb) && slices.ContainsFunc(rule.NonResourceURLs, func(pattern string) bool {
		below, found := strings.CutPrefix(r.Path, strings.TrimSuffix(strings.TrimSuffix(pattern, wildcard), "/"))
		return pattern == wildcard || pattern == r.Path || found && strings.HasPrefix(below, "/")
	})
}

func lists(values []string, value string) bool {
	return slices.Contains(values, wildcard) || slices.Contains(values, value)
}

// distinguisher tells apart the flows of one schema.
func distinguisher(schema *api.FlowSchema, r *flowcontrol.Request) string {
	method := schema.Spec.DistinguisherMethod
	switch {
	case method == nil:
		return ""
	case method.Type == api.FlowDistinguisherMethodByNamespaceType:
		return r.Namespace
	}
	return r.User
}
