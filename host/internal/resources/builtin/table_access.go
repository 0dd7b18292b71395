package builtin

import (
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/registry/authentication/selfsubjectreview"
	"k8s.io/kubernetes/pkg/registry/authorization/localsubjectaccessreview"
	"k8s.io/kubernetes/pkg/registry/authorization/selfsubjectaccessreview"
	"k8s.io/kubernetes/pkg/registry/authorization/selfsubjectrulesreview"
	"k8s.io/kubernetes/pkg/registry/authorization/subjectaccessreview"
	"k8s.io/kubernetes/pkg/registry/certificates/certificates"
	"k8s.io/kubernetes/pkg/registry/certificates/clustertrustbundle"
	"k8s.io/kubernetes/pkg/registry/certificates/podcertificaterequest"
	"k8s.io/kubernetes/pkg/registry/rbac/clusterrole"
	clusterroleguard "k8s.io/kubernetes/pkg/registry/rbac/clusterrole/policybased"
	"k8s.io/kubernetes/pkg/registry/rbac/clusterrolebinding"
	clusterrolebindingguard "k8s.io/kubernetes/pkg/registry/rbac/clusterrolebinding/policybased"
	"k8s.io/kubernetes/pkg/registry/rbac/role"
	roleguard "k8s.io/kubernetes/pkg/registry/rbac/role/policybased"
	"k8s.io/kubernetes/pkg/registry/rbac/rolebinding"
	rolebindingguard "k8s.io/kubernetes/pkg/registry/rbac/rolebinding/policybased"
	"k8s.io/utils/clock"
)

func (b *builder) authentication() []computed {
	return []computed{
		{plural: "selfsubjectreviews", kind: "SelfSubjectReview", create: selfsubjectreview.NewREST()},
		{plural: "tokenreviews", kind: "TokenReview", create: tokenReviews{b}},
	}
}

func (b *builder) authorization() []computed {
	scheme := legacyscheme.Scheme
	return []computed{
		{
			plural: "localsubjectaccessreviews", kind: "LocalSubjectAccessReview",
			create: localsubjectaccessreview.NewREST(b.Authorizer, scheme), namespaced: true,
		},
		{
			plural: "selfsubjectaccessreviews", kind: "SelfSubjectAccessReview",
			create: selfsubjectaccessreview.NewREST(b.Authorizer, scheme),
		},
		{
			plural: "selfsubjectrulesreviews", kind: "SelfSubjectRulesReview",
			create: selfsubjectrulesreview.NewREST(b.RuleResolver),
		},
		{
			plural: "subjectaccessreviews", kind: "SubjectAccessReview",
			create: subjectaccessreview.NewREST(b.Authorizer, scheme),
		},
	}
}

func (b *builder) rbac() []row {
	return []row{
		{
			plural: "clusterrolebindings", kind: "ClusterRoleBinding", strategy: clusterrolebinding.Strategy,
			special: preventEscalation(b, clusterrolebindingguard.NewStorage),
		},
		{
			plural: "clusterroles", kind: "ClusterRole", strategy: clusterrole.Strategy, plainTable: true,
			special: preventEscalation(b, clusterroleguard.NewStorage),
		},
		{
			plural: "rolebindings", kind: "RoleBinding", strategy: rolebinding.Strategy,
			special: preventEscalation(b, rolebindingguard.NewStorage),
		},
		{
			plural: "roles", kind: "Role", strategy: role.Strategy, plainTable: true,
			special: preventEscalation(b, roleguard.NewStorage),
		},
	}
}

func (b *builder) certificates() []row {
	const beta = "certificates.k8s.io/v1beta1"
	podRequests := podcertificaterequest.NewStrategy()
	return []row{
		{
			plural: "certificatesigningrequests", kind: "CertificateSigningRequest", short: "csr",
			strategy: certificates.Strategy, status: certificates.StatusStrategy, attrs: certificates.GetAttrs,
			views: []view{{name: "approval", strategy: certificates.ApprovalStrategy}},
		},
		{
			plural: "clustertrustbundles", kind: "ClusterTrustBundle", strategy: clustertrustbundle.Strategy,
			attrs: trustBundleAttrs, storedAs: beta,
		},
		{
			plural: "podcertificaterequests", kind: "PodCertificateRequest", attrs: podCertificateAttrs, storedAs: beta,
			strategy: podRequests,
			status:   podcertificaterequest.NewStatusStrategy(podRequests, b.Authorizer, clock.RealClock{}),
		},
	}
}
