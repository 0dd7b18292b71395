package informers

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// trim drops what no reader of the caches looks at: managedFields everywhere, and most of a Pod
// or a Node. It changes object in place, and does nothing more the second time.
func trim(object any) (any, error) {
	switch object := object.(type) {
	case *corev1.Pod:
		trimPod(object)
	case *corev1.Node:
		trimNode(object)
	case metav1.Object:
		object.SetManagedFields(nil)
	}
	return object, nil
}

// Partial reports whether the caches drop more than managedFields from that resource's objects.
func Partial(resource schema.GroupResource) bool {
	return resource.Group == "" && (resource.Resource == "pods" || resource.Resource == "nodes")
}

func identityOf(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:                       meta.Name,
		Namespace:                  meta.Namespace,
		UID:                        meta.UID,
		ResourceVersion:            meta.ResourceVersion,
		DeletionTimestamp:          meta.DeletionTimestamp,
		DeletionGracePeriodSeconds: meta.DeletionGracePeriodSeconds,
	}
}

// trimNode serves PodTopologyLabels, PodResizeValidator and NodeDeclaredFeatureValidator.
func trimNode(node *corev1.Node) {
	meta := identityOf(&node.ObjectMeta)
	meta.Labels = node.Labels
	*node = corev1.Node{ObjectMeta: meta, Status: corev1.NodeStatus{
		Allocatable:      node.Status.Allocatable,
		DeclaredFeatures: node.Status.DeclaredFeatures,
	}}
}

// trimPod serves PodSecurity, which checks a namespace's pods when its level changes; the quota on
// resource claims, which takes off what the owning pod is already charged; and the Node authorizer,
// which gives a node what its pods refer to.
func trimPod(pod *corev1.Pod) {
	meta := identityOf(&pod.ObjectMeta)
	meta.OwnerReferences = pod.OwnerReferences
	for key, value := range pod.Annotations {
		if strings.Contains(key, ".security.") || key == corev1.MirrorPodAnnotationKey {
			metav1.SetMetaDataAnnotation(&meta, key, value)
		}
	}
	pod.ObjectMeta = meta

	spec := &pod.Spec
	spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints, spec.NodeSelector = nil, nil, nil, nil
	spec.HostAliases, spec.DNSConfig, spec.ReadinessGates = nil, nil, nil
	for i := range spec.Volumes {
		if projected := spec.Volumes[i].Projected; projected != nil {
			kept := projectedReferences(projected.Sources, spec.NodeName != "")
			*projected = corev1.ProjectedVolumeSource{Sources: kept}
		}
	}
	for i := range spec.InitContainers {
		trimContainer(&spec.InitContainers[i])
	}
	for i := range spec.Containers {
		trimContainer(&spec.Containers[i])
	}
	for i := range spec.EphemeralContainers {
		trimContainer((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon))
	}

	status := &pod.Status
	var resizes []corev1.PodCondition
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodResizePending {
			resizes = append(resizes, condition)
		}
	}
	*status = corev1.PodStatus{
		Phase:                       status.Phase,
		Conditions:                  resizes,
		Resources:                   status.Resources,
		AllocatedResources:          status.AllocatedResources,
		InitContainerStatuses:       trimStatuses(status.InitContainerStatuses),
		ContainerStatuses:           trimStatuses(status.ContainerStatuses),
		ResourceClaimStatuses:       status.ResourceClaimStatuses,
		ExtendedResourceClaimStatus: status.ExtendedResourceClaimStatus,

		NodeAllocatableResourceClaimStatuses: status.NodeAllocatableResourceClaimStatuses,
	}
}

// projectedReferences keeps what a pod's node may be asked to fetch. Until it has one, that is nothing.
func projectedReferences(sources []corev1.VolumeProjection, scheduled bool) (kept []corev1.VolumeProjection) {
	for _, source := range sources {
		if !scheduled || source.DownwardAPI != nil {
			continue
		}
		if source.ConfigMap != nil {
			source.ConfigMap.Items = nil
		}
		if source.Secret != nil {
			source.Secret.Items = nil
		}
		kept = append(kept, source)
	}
	return kept
}

func variableReferences(variables []corev1.EnvVar) (kept []corev1.EnvVar) {
	for _, variable := range variables {
		if from := variable.ValueFrom; from != nil && (from.SecretKeyRef != nil || from.ConfigMapKeyRef != nil) {
			kept = append(kept, corev1.EnvVar{ValueFrom: from})
		}
	}
	return kept
}

func trimContainer(c *corev1.Container) {
	*c = corev1.Container{
		Name:            c.Name,
		Env:             variableReferences(c.Env),
		EnvFrom:         c.EnvFrom,
		Ports:           c.Ports,
		Resources:       c.Resources,
		RestartPolicy:   c.RestartPolicy,
		SecurityContext: c.SecurityContext,
		Lifecycle:       c.Lifecycle,
		LivenessProbe:   c.LivenessProbe,
		ReadinessProbe:  c.ReadinessProbe,
		StartupProbe:    c.StartupProbe,
	}
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	for i, status := range statuses {
		statuses[i] = corev1.ContainerStatus{
			Name: status.Name, Resources: status.Resources, AllocatedResources: status.AllocatedResources,
		}
	}
	return statuses
}
