package informers

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Treatment is what the host's own watch of a resource gets for a stored value that can't be decoded.
type Treatment int

const (
	// Fail ends the watch, as it does a client's. The resource's cache then can't fill.
	Fail Treatment = iota
	// Omit treats the object as absent. That grants nothing: authorizers only add rights, and admission
	// asks the API for a namespace or an account that its cache lacks.
	Omit
	// StandIn sends an empty object marked by MarkUnreadable. It is for objects that restrict
	// writes, whose absence would let through what they forbid.
	StandIn
)

// Restricting lists the resources that get StandIn.
var Restricting = []schema.GroupVersionResource{
	{Version: "v1", Resource: "limitranges"},
	{Version: "v1", Resource: "resourcequotas"},
	{Group: admissionGroup, Version: "v1", Resource: "mutatingadmissionpolicies"},
	{Group: admissionGroup, Version: "v1", Resource: "mutatingadmissionpolicybindings"},
	{Group: admissionGroup, Version: "v1", Resource: "mutatingwebhookconfigurations"},
	{Group: admissionGroup, Version: "v1", Resource: "validatingadmissionpolicies"},
	{Group: admissionGroup, Version: "v1", Resource: "validatingadmissionpolicybindings"},
	{Group: admissionGroup, Version: "v1", Resource: "validatingwebhookconfigurations"},
}

// BootstrapTokens selects the Secrets that hold them. That watch gets Omit, as such a Secret only grants.
const BootstrapTokens = "type=bootstrap.kubernetes.io/token"

const (
	admissionGroup       = "admissionregistration.k8s.io"
	unreadableAnnotation = "bulkhead.internal/unreadable"
)

// TreatmentOf keeps one damaged value from holding up the start, and with it its own repair. Other
// resources are watched only as the parameters of policies, which must not pass for absent.
func TreatmentOf(resource schema.GroupVersionResource) Treatment {
	for _, restricting := range Restricting {
		if resource == restricting {
			return StandIn
		}
	}
	switch resource.GroupResource().String() {
	case "namespaces", "nodes", "persistentvolumes", "pods", "serviceaccounts",
		"podcertificaterequests.certificates.k8s.io", "resourceslices.resource.k8s.io", "volumeattachments.storage.k8s.io",
		"clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io",
		"roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io",
		"deviceclasses.resource.k8s.io", "resourceclaims.resource.k8s.io", "ingressclasses.networking.k8s.io",
		"priorityclasses.scheduling.k8s.io", "runtimeclasses.node.k8s.io", "storageclasses.storage.k8s.io":
		return Omit
	}
	return Fail
}

// MarkUnreadable makes an empty object the stand-in for a value that failed with cause.
func MarkUnreadable(object metav1.Object, cause error) {
	object.SetAnnotations(map[string]string{unreadableAnnotation: cause.Error()})
}

// Unreadable returns a stand-in's cause, or "". No client can forge one, as all real objects have a UID.
func Unreadable(object metav1.Object) string {
	if object.GetUID() != "" {
		return ""
	}
	return object.GetAnnotations()[unreadableAnnotation]
}
