// Package layout knows where kube-apiserver's key layout puts each resource.
//
// A resource's place is the part of its keys between the storage prefix and the namespace or name,
// with a closing slash: "pods/", "services/specs/", "example.com/widgets/".
package layout

import (
	"fmt"
	"strings"
)

// builtIn lists, by group, the resources whose keys name no group.
var builtIn = map[string]string{
	"": "configmaps endpoints events limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods podtemplates " +
		"replicationcontrollers resourcequotas secrets serviceaccounts services",
	"admissionregistration.k8s.io": "mutatingadmissionpolicies mutatingadmissionpolicybindings mutatingwebhookconfigurations " +
		"validatingadmissionpolicies validatingadmissionpolicybindings validatingwebhookconfigurations",
	"apps":                         "controllerrevisions daemonsets deployments replicasets statefulsets",
	"autoscaling":                  "horizontalpodautoscalers",
	"batch":                        "cronjobs jobs",
	"certificates.k8s.io":          "certificatesigningrequests clustertrustbundles podcertificaterequests",
	"coordination.k8s.io":          "leases",
	"discovery.k8s.io":             "endpointslices",
	"flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
	"networking.k8s.io":            "ingressclasses ingresses ipaddresses networkpolicies servicecidrs",
	"node.k8s.io":                  "runtimeclasses",
	"policy":                       "poddisruptionbudgets",
	"rbac.authorization.k8s.io":    "clusterrolebindings clusterroles rolebindings roles",
	"resource.k8s.io":              "deviceclasses devicetaintrules resourceclaims resourceclaimtemplates resourceslices",
	"scheduling.k8s.io":            "priorityclasses",
	"storage.k8s.io":               "csidrivers csinodes csistoragecapacities storageclasses volumeattachments volumeattributesclasses",
	"storagemigration.k8s.io":      "storageversionmigrations",
}

// irregular holds the built-in resources that are not stored under their plural.
var irregular = map[string]string{
	"endpoints":              "services/endpoints/",
	"ingresses":              "ingress/",
	"nodes":                  "minions/",
	"replicationcontrollers": "controllers/",
	"services":               "services/specs/",
}

// builtInNames maps places to names, as in "deployments.apps".
var builtInNames = func() map[string]string {
	names := map[string]string{}
	for group, plurals := range builtIn {
		for plural := range strings.FieldsSeq(plurals) {
			names[builtInPlace(plural)] = strings.TrimSuffix(plural+"."+group, ".")
		}
	}
	return names
}()

func builtInPlace(plural string) string {
	if place, ok := irregular[plural]; ok {
		return place
	}
	return plural + "/"
}

// PlaceOf returns the place of a key that has lost its storage prefix, or "" if it is no API object's.
func PlaceOf(key string) string {
	first := key[:strings.IndexByte(key, '/')+1]
	if builtInNames[first] != "" {
		return first
	}
	second := strings.IndexByte(key[len(first):], '/')
	place := key[:len(first)+second+1]
	// The group of a custom resource always has a dot.
	if second > 0 && (strings.Contains(first, ".") || builtInNames[place] != "") {
		return place
	}
	return ""
}

// Name returns what kubectl calls the resource at a place.
func Name(place string) string {
	if name, ok := builtInNames[place]; ok {
		return name
	}
	group, plural, _ := strings.Cut(strings.TrimSuffix(place, "/"), "/")
	return strings.ToValidUTF8(plural+"."+group, "\uFFFD")
}

// CheckName reports a name that Name never returns.
func CheckName(name string) error {
	plural, group, _ := strings.Cut(name, ".")
	proper := builtInNames[builtInPlace(plural)]
	_, groupIsBuiltIn := builtIn[group]
	custom := plural != "" && strings.Contains(group, ".") && !groupIsBuiltIn && group != "events.k8s.io" &&
		name == strings.ToLower(name) && !strings.ContainsAny(name, "/ ")
	switch {
	case custom, name == proper && name != "":
		return nil
	case proper != "":
		return fmt.Errorf("no resource is stored under that name; write %s", proper)
	}
	return fmt.Errorf("%q is no resource; write the lower-case plural and its group, as in pods, deployments.apps or widgets.example.com", name)
}
