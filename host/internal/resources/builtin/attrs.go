package builtin

import (
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/apis/certificates"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
)

// Each kubelet lists the Pods of its own node.
var podIndexes = map[string]cache.Path{"spec.nodeName": {Names: []string{"spec", "nodeName"}, Numbers: []int32{2, 10}}}

// The strategies of these two kinds do not export what can be selected.

func trustBundleAttrs(object runtime.Object) (labels.Set, fields.Set, error) {
	bundle := object.(*certificates.ClusterTrustBundle)
	return bundle.Labels, fields.Set{"metadata.name": bundle.Name, "spec.signerName": bundle.Spec.SignerName}, nil
}

func podCertificateAttrs(object runtime.Object) (labels.Set, fields.Set, error) {
	request := object.(*certificates.PodCertificateRequest)
	return request.Labels, fields.Set{
		"metadata.name":      request.Name,
		"metadata.namespace": request.Namespace,
		"spec.signerName":    request.Spec.SignerName,
		"spec.podName":       request.Spec.PodName,
		"spec.nodeName":      string(request.Spec.NodeName),
	}, nil
}
