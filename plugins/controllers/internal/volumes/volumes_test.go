package volumes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichPodsHoldAClaim(t *testing.T) {
	claim := &metav1.ObjectMeta{
		Name: "pod-data", OwnerReferences: []metav1.OwnerReference{{UID: "pod", Controller: new(true)}},
	}
	named := func(name string) corev1.VolumeSource {
		return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
	}
	ephemeral := corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}
	running := metav1.ObjectMeta{Name: "pod", UID: "pod"}
	stopped := metav1.ObjectMeta{
		Name: "pod", UID: "pod", DeletionTimestamp: &metav1.Time{}, DeletionGracePeriodSeconds: new(int64),
	}
	for name, test := range map[string]struct {
		meta   metav1.ObjectMeta
		node   string
		source corev1.VolumeSource
		want   bool
	}{
		"named":                   {running, "node", named("pod-data"), true},
		"named, stopped":          {stopped, "node", named("pod-data"), true},
		"another claim":           {running, "node", named("other"), false},
		"no node":                 {running, "", named("pod-data"), false},
		"ephemeral":               {running, "node", ephemeral, true},
		"ephemeral, stopped":      {stopped, "node", ephemeral, false},
		"ephemeral of a namesake": {metav1.ObjectMeta{Name: "pod", UID: "other"}, "node", ephemeral, false},
	} {
		pod := &corev1.Pod{ObjectMeta: test.meta, Spec: corev1.PodSpec{
			NodeName: test.node, Volumes: []corev1.Volume{{Name: "data", VolumeSource: test.source}},
		}}
		if got := mounts(pod, claim); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
