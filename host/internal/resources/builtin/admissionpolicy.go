package builtin

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/apis/admissionregistration"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

// storedPolicies lets a policy binding's strategy see which parameters its author must be able to read.
type storedPolicies struct{ objects map[string]*registry.Objects }

func (p storedPolicies) GetValidatingAdmissionPolicy(ctx context.Context,
	name string) (*admissionregistration.ValidatingAdmissionPolicy, error) {
	object, err := p.objects["validatingadmissionpolicies"].Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return object.(*admissionregistration.ValidatingAdmissionPolicy), nil
}

func (p storedPolicies) GetMutatingAdmissionPolicy(ctx context.Context,
	name string) (*admissionregistration.MutatingAdmissionPolicy, error) {
	object, err := p.objects["mutatingadmissionpolicies"].Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return object.(*admissionregistration.MutatingAdmissionPolicy), nil
}
