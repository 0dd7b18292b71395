package builtin

import (
	"k8s.io/kubernetes/pkg/registry/admissionregistration/mutatingadmissionpolicy"
	"k8s.io/kubernetes/pkg/registry/admissionregistration/mutatingadmissionpolicybinding"
	"k8s.io/kubernetes/pkg/registry/admissionregistration/mutatingwebhookconfiguration"
	"k8s.io/kubernetes/pkg/registry/admissionregistration/resolver"
	"k8s.io/kubernetes/pkg/registry/admissionregistration/validatingadmissionpolicy"
	"k8s.io/kubernetes/pkg/registry/admissionregistration/validatingadmissionpolicybinding"
	"k8s.io/kubernetes/pkg/registry/admissionregistration/validatingwebhookconfiguration"
	"k8s.io/kubernetes/pkg/registry/coordination/lease"
	"k8s.io/kubernetes/pkg/registry/flowcontrol/flowschema"
	"k8s.io/kubernetes/pkg/registry/flowcontrol/prioritylevelconfiguration"
	"k8s.io/kubernetes/pkg/registry/storagemigration/storagemigration"
)

func (b *builder) admissionRegistration(paramKinds resolver.ResourceResolver) []row {
	const category = "api-extensions"
	policies := storedPolicies{b.objects}
	validating := validatingadmissionpolicy.NewStrategy(b.Authorizer, paramKinds)
	return []row{
		{
			plural: "mutatingadmissionpolicies", kind: "MutatingAdmissionPolicy", category: category,
			strategy: mutatingadmissionpolicy.NewStrategy(b.Authorizer, paramKinds),
		},
		{
			plural: "mutatingadmissionpolicybindings", kind: "MutatingAdmissionPolicyBinding", category: category,
			strategy: mutatingadmissionpolicybinding.NewStrategy(b.Authorizer, policies, paramKinds),
		},
		{
			plural: "mutatingwebhookconfigurations", kind: "MutatingWebhookConfiguration", category: category,
			strategy: mutatingwebhookconfiguration.Strategy,
		},
		{
			plural: "validatingadmissionpolicies", kind: "ValidatingAdmissionPolicy", category: category,
			strategy: validating, status: validatingadmissionpolicy.NewStatusStrategy(validating),
		},
		{
			plural: "validatingadmissionpolicybindings", kind: "ValidatingAdmissionPolicyBinding", category: category,
			strategy: validatingadmissionpolicybinding.NewStrategy(b.Authorizer, policies, paramKinds),
		},
		{
			plural: "validatingwebhookconfigurations", kind: "ValidatingWebhookConfiguration", category: category,
			strategy: validatingwebhookconfiguration.Strategy,
		},
	}
}

func coordination() []row {
	return []row{{plural: "leases", kind: "Lease", strategy: lease.Strategy}}
}

func flowControl() []row {
	return []row{
		{plural: "flowschemas", kind: "FlowSchema", strategy: flowschema.Strategy, status: flowschema.StatusStrategy},
		{
			plural: "prioritylevelconfigurations", kind: "PriorityLevelConfiguration",
			strategy: prioritylevelconfiguration.Strategy, status: prioritylevelconfiguration.StatusStrategy,
		},
	}
}

func storageMigration() []row {
	return []row{{
		plural: "storageversionmigrations", kind: "StorageVersionMigration",
		storedAs: "storagemigration.k8s.io/v1beta1", strategy: storagemigration.Strategy,
		status: storagemigration.StatusStrategy,
	}}
}
