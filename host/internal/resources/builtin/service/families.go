package service

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	netutils "k8s.io/utils/net"
)

// chooseFamilies completes ipFamilyPolicy and ipFamilies. Each stage reports all that it finds
// wrong, and the next runs only if it found nothing.
func (n *network) chooseFamilies(service, old *core.Service) field.ErrorList {
	spec := &service.Spec
	if spec.Type == core.ServiceTypeExternalName || old != nil && stillPrefersDualStack(spec, &old.Spec) {
		return nil
	}
	if spec.IPFamilyPolicy == nil {
		spec.IPFamilyPolicy = new(defaultPolicy(spec, old))
	}
	if problems := validation.ValidateServiceClusterIPsRelatedFields(service, old); len(problems) > 0 {
		return problems
	}

	var problems field.ErrorList
	if old != nil {
		problems = dropSecondary(spec, &old.Spec)
	}
	problems = append(problems, checkSingleStack(spec)...)
	if problems = append(problems, n.inferFamilies(spec)...); len(problems) > 0 {
		return problems
	}

	available := n.families
	if unmanaged(spec) {
		available = []core.IPFamily{n.families[0], opposite(n.families[0])}
	}
	if problems := checkAvailable(spec, available); len(problems) > 0 {
		return problems
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []core.IPFamily{available[0]}
	}
	if !singleStack(spec) && len(spec.IPFamilies) < len(available) {
		spec.IPFamilies = append(spec.IPFamilies, opposite(spec.IPFamilies[0]))
	}
	return nil
}

// stillPrefersDualStack spots an update that leaves a PreferDualStack Service's addressing alone.
// It must not gain or lose a family just because the cluster has since its creation.
func stillPrefersDualStack(spec, old *core.ServiceSpec) bool {
	const prefer = core.IPFamilyPolicyPreferDualStack
	return spec.IPFamilyPolicy != nil && *spec.IPFamilyPolicy == prefer &&
		(old.IPFamilyPolicy == nil || *old.IPFamilyPolicy == prefer) &&
		spec.Type == old.Type && slices.Equal(spec.ClusterIPs, old.ClusterIPs) &&
		slices.Equal(spec.IPFamilies, old.IPFamilies)
}

func defaultPolicy(spec *core.ServiceSpec, old *core.Service) core.IPFamilyPolicy {
	switch {
	case old != nil && old.Spec.IPFamilyPolicy != nil:
		return *old.Spec.IPFamilyPolicy
	case unmanaged(spec):
		return core.IPFamilyPolicyRequireDualStack
	}
	return core.IPFamilyPolicySingleStack
}

// dropSecondary makes the policy the one way to give up a second family: SingleStack trims the
// lists that the update left as they were, and no other policy may shorten them.
func dropSecondary(spec, old *core.ServiceSpec) field.ErrorList {
	if singleStack(spec) {
		spec.ClusterIPs = firstIfUnchanged(spec.ClusterIPs, old.ClusterIPs)
		spec.IPFamilies = firstIfUnchanged(spec.IPFamilies, old.IPFamilies)
		return nil
	}
	var problems field.ErrorList
	if n := len(spec.ClusterIPs); n > 0 && n < len(old.ClusterIPs) {
		problems = append(problems, badPolicy(spec, "must be 'SingleStack' to release the secondary cluster IP"))
	}
	if n := len(spec.IPFamilies); n > 0 && n < len(old.IPFamilies) {
		problems = append(problems, badPolicy(spec, "must be 'SingleStack' to release the secondary IP family"))
	}
	return problems
}

func firstIfUnchanged[T comparable](list, old []T) []T {
	if len(list) > 1 && slices.Equal(list, old) {
		return list[:1:1]
	}
	return list
}

func checkSingleStack(spec *core.ServiceSpec) field.ErrorList {
	const dual = "must be 'RequireDualStack' or 'PreferDualStack' when multiple "
	var problems field.ErrorList
	if singleStack(spec) && len(spec.ClusterIPs) == 2 {
		problems = append(problems, badPolicy(spec, dual+"cluster IPs are specified"))
	}
	if singleStack(spec) && len(spec.IPFamilies) == 2 {
		problems = append(problems, badPolicy(spec, dual+"IP families are specified"))
	}
	return problems
}

// inferFamilies adds the family of each requested address that ipFamilies does not reach.
func (n *network) inferFamilies(spec *core.ServiceSpec) field.ErrorList {
	var problems field.ErrorList
	for i, ip := range spec.ClusterIPs {
		switch family := familyOf(ip); {
		case ip == core.ClusterIPNone:
			return problems
		case i < len(spec.IPFamilies):
		case slices.Contains(n.families, family):
			spec.IPFamilies = append(spec.IPFamilies, family)
		default:
			problems = append(problems, field.Invalid(field.NewPath("spec", "clusterIPs").Index(i), spec.ClusterIPs,
				string(family)+" is not configured on this cluster"))
		}
	}
	return problems
}

func checkAvailable(spec *core.ServiceSpec, available []core.IPFamily) field.ErrorList {
	var problems field.ErrorList
	if *spec.IPFamilyPolicy == core.IPFamilyPolicyRequireDualStack && len(available) < 2 {
		problems = append(problems, badPolicy(spec, "this cluster is not configured for dual-stack services"))
	}
	for i, family := range spec.IPFamilies {
		if !slices.Contains(available, family) {
			problems = append(problems, field.Invalid(field.NewPath("spec", "ipFamilies").Index(i), family,
				"not configured on this cluster"))
		}
	}
	return problems
}

func singleStack(spec *core.ServiceSpec) bool {
	return *spec.IPFamilyPolicy == core.IPFamilyPolicySingleStack
}

func badPolicy(spec *core.ServiceSpec, detail string) *field.Error {
	return field.Invalid(field.NewPath("spec", "ipFamilyPolicy"), spec.IPFamilyPolicy, detail)
}

func familyOf(ip string) core.IPFamily {
	if netutils.IsIPv6String(ip) {
		return core.IPv6Protocol
	}
	return core.IPv4Protocol
}

func opposite(family core.IPFamily) core.IPFamily {
	if family == core.IPv4Protocol {
		return core.IPv6Protocol
	}
	return core.IPv4Protocol
}
