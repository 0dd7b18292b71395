package informers

import (
	"context"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

const admissionGroup = "admissionregistration.k8s.io"

// Restricting lists the resources that restrict writes. Their absence would let through what they
// forbid, so their caches hold a stand-in for an unreadable value.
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

// omitting lists the resources whose caches omit an unreadable value. That grants nothing: authorizers
// only add rights, and admission asks the API for a namespace or an account that its cache lacks.
var omitting = []string{
	"namespaces", "nodes", "persistentvolumes", "pods", "serviceaccounts",
	"podcertificaterequests.certificates.k8s.io", "resourceslices.resource.k8s.io", "volumeattachments.storage.k8s.io",
	"clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io",
	"roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io",
	"deviceclasses.resource.k8s.io", "resourceclaims.resource.k8s.io", "ingressclasses.networking.k8s.io",
	"priorityclasses.scheduling.k8s.io", "runtimeclasses.node.k8s.io", "storageclasses.storage.k8s.io",
}

// unreadablePolicy keeps one unreadable value from holding up the start, and with it its own repair.
// Other resources are watched only as the parameters of policies, which must not pass for absent.
func unreadablePolicy(resource schema.GroupVersionResource) kube.UnreadablePolicy {
	switch {
	case slices.Contains(Restricting, resource):
		return kube.StandInForUnreadable
	case slices.Contains(omitting, resource.GroupResource().String()):
		return kube.OmitUnreadable
	}
	return kube.FailOnUnreadable
}

type policyKey struct{}

// WithUnreadablePolicy overrides the resource's policy for the Loopback's watches that are opened with ctx.
func WithUnreadablePolicy(ctx context.Context, policy kube.UnreadablePolicy) context.Context {
	return context.WithValue(ctx, policyKey{}, policy)
}

var requestInfos = request.RequestInfoFactory{
	APIPrefixes:          sets.NewString("api", "apis"),
	GrouplessAPIPrefixes: sets.NewString("api"),
}

// policyTransport states a policy in each watch, as client-go's options have no field for one.
type policyTransport struct{ next http.RoundTripper }

func (t policyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	info, err := requestInfos.NewRequestInfo(r)
	if err != nil || info.Verb != "watch" {
		return t.next.RoundTrip(r)
	}
	policy, overridden := r.Context().Value(policyKey{}).(kube.UnreadablePolicy)
	if !overridden {
		version := schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}
		policy = unreadablePolicy(version.WithResource(info.Resource))
	}
	query := r.URL.Query()
	policy.AddTo(query)
	r = r.Clone(r.Context())
	r.URL.RawQuery = query.Encode()
	return t.next.RoundTrip(r)
}
