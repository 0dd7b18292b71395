package scale

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/apis/apps"
	"k8s.io/kubernetes/pkg/apis/core"
)

// Workload says where a kind keeps what a Scale shows.
type Workload struct {
	// ownerVersions are the API versions under which a manager may own spec.replicas.
	ownerVersions []string
	parts         func(runtime.Object) parts
}

// parts points into one object.
type parts struct {
	meta     *metav1.ObjectMeta
	desired  *int32
	observed int32
	selector *metav1.LabelSelector
}

// The built-in kinds that can be scaled.
var (
	Deployment = Workload{[]string{"apps/v1", "apps/v1beta2", "apps/v1beta1"}, func(object runtime.Object) parts {
		o := object.(*apps.Deployment)
		return parts{&o.ObjectMeta, &o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector}
	}}
	ReplicaSet = Workload{[]string{"apps/v1", "apps/v1beta2"}, func(object runtime.Object) parts {
		o := object.(*apps.ReplicaSet)
		return parts{&o.ObjectMeta, &o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector}
	}}
	StatefulSet = Workload{[]string{"apps/v1", "apps/v1beta2", "apps/v1beta1"}, func(object runtime.Object) parts {
		o := object.(*apps.StatefulSet)
		return parts{&o.ObjectMeta, &o.Spec.Replicas, o.Status.Replicas, o.Spec.Selector}
	}}
	// Defaulting gives every stored ReplicationController its replicas.
	ReplicationController = Workload{[]string{"v1"}, func(object runtime.Object) parts {
		o := object.(*core.ReplicationController)
		return parts{&o.ObjectMeta, o.Spec.Replicas, o.Status.Replicas, &metav1.LabelSelector{MatchLabels: o.Spec.Selector}}
	}}
)
