package builtin

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/api/persistentvolumeclaim"
	"k8s.io/kubernetes/pkg/apis/core"
)

// mirrorDataSources shows dataSourceRef on claims that were stored before that field existed.
func mirrorDataSources(object runtime.Object) {
	persistentvolumeclaim.NormalizeDataSources(&object.(*core.PersistentVolumeClaim).Spec)
}
