package verbs

import (
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubeaudit "k8s.io/apiserver/pkg/audit"

	"github.com/bulkhead-project/bulkhead/host/internal/access/audit"
)

// auditObject completes the event's reference from a request's body, and adds the body if the level asks for it.
func (c *call) auditObject(object runtime.Object) {
	if !audit.Recorded(c.ctx) {
		return
	}
	version, serializers := c.Kind.GroupVersion(), c.Model.Serializers
	if _, isOptions := object.(*metav1.DeleteOptions); isOptions {
		version, serializers = metav1.SchemeGroupVersion, metascheme.Codecs
	}
	audit.Request(c.ctx, object, version, c.GroupVersionResource(), c.Subresource, serializers)
}

func (c *call) auditDeprecation() {
	if audit.Recorded(c.ctx) {
		kubeaudit.AddAuditAnnotation(c.ctx, "k8s.io/deprecated", "true")
	}
}
