package builtin

import (
	"slices"
	"strings"

	"k8s.io/component-base/featuregate"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/registry/coordination/leasecandidate"
	"k8s.io/kubernetes/pkg/registry/scheduling/podgroup"
	"k8s.io/kubernetes/pkg/registry/scheduling/workload"
)

// beta is a version that is served only on request, with some of its group's rows.
type beta struct {
	group   string
	version version
	// plurals has spaces between them.
	plurals string
}

// betas has the versions of a group in order of preference.
var betas = []beta{
	{
		"admissionregistration.k8s.io", version{"v1beta1", 12},
		"mutatingadmissionpolicies mutatingadmissionpolicybindings",
	},
	{"certificates.k8s.io", version{"v1beta1", 9}, "clustertrustbundles podcertificaterequests"},
	{"coordination.k8s.io", version{"v1beta1", 13}, "leasecandidates"},
	{
		"resource.k8s.io", version{"v1beta2", 15},
		"deviceclasses devicetaintrules resourceclaims resourceclaimtemplates resourceslices",
	},
	{"resource.k8s.io", version{"v1beta1", 9}, "deviceclasses resourceclaims resourceclaimtemplates resourceslices"},
	{"scheduling.k8s.io", version{"v1beta1", 9}, "podgroups workloads"},
	{"storagemigration.k8s.io", version{"v1beta1", 9}, "storageversionmigrations"},
}

// gated holds the resources that exist only while a feature gate is on.
var gated = map[string]featuregate.Feature{
	"clustertrustbundles":      features.ClusterTrustBundle,
	"podcertificaterequests":   features.PodCertificateRequest,
	"podgroups":                features.GenericWorkload,
	"storageversionmigrations": features.StorageVersionMigrator,
	"workloads":                features.GenericWorkload,
}

func (b beta) has(plural string) bool { return slices.Contains(strings.Fields(b.plurals), plural) }

// betaRows returns a group's kinds that have no stable version.
func betaRows(group string) []row {
	storedAs := group + "/v1beta1"
	switch group {
	case "coordination.k8s.io":
		return []row{{
			plural: "leasecandidates", kind: "LeaseCandidate", strategy: leasecandidate.Strategy,
			attrs: leasecandidate.GetAttrs, storedAs: storedAs,
		}}
	case "scheduling.k8s.io":
		podGroups := podgroup.NewStrategy()
		return []row{
			{
				plural: "podgroups", kind: "PodGroup", strategy: podGroups, storedAs: storedAs,
				views: []view{{name: "status", strategy: podgroup.NewStatusStrategy(podGroups)}},
			},
			{plural: "workloads", kind: "Workload", strategy: workload.Strategy, storedAs: storedAs},
		}
	}
	return nil
}
