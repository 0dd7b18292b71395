// Package volumes lets go of deleted claims, volumes and attributes classes once nothing uses them.
// Admission gave them the finalizers that hold them until then.
package volumes

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/mirror"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

var (
	podKind    = schema.GroupKind{Kind: "Pod"}
	claimKind  = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	volumeKind = schema.GroupKind{Kind: "PersistentVolume"}
	classKind  = schema.GroupKind{Group: "storage.k8s.io", Kind: "VolumeAttributesClass"}

	pods    = api.Builtin("", "pods", true)
	claims  = api.Builtin("", "persistentvolumeclaims", true)
	volumes = api.Builtin("", "persistentvolumes", false)
	classes = api.Builtin(classKind.Group, "volumeattributesclasses", false)
)

// protection is how one kind is held.
type protection struct {
	resource  api.Resource
	finalizer string
	// users are the kinds whose changes can end a use.
	users []schema.GroupKind
	inUse func(ctx context.Context, client *api.Client, held *api.Object) (bool, error)
}

var protections = map[schema.GroupKind]protection{
	claimKind:  {claims, "kubernetes.io/pvc-protection", []schema.GroupKind{podKind}, claimInUse},
	volumeKind: {volumes, "kubernetes.io/pv-protection", nil, volumeInUse},
	classKind:  {classes, "kubernetes.io/vac-protection", []schema.GroupKind{claimKind, volumeKind}, classInUse},
}

// Releaser removes the protection finalizers.
type Releaser struct {
	client *api.Client
	queue  *kube.Queue[types.UID]

	mu   sync.Mutex
	held map[types.UID]*mirror.Object
}

// New subscribes to the mirror.
func New(env mirror.Env) *Releaser {
	r := &Releaser{client: env.Client, held: map[types.UID]*mirror.Object{}}
	r.queue = kube.NewQueue(r.reconcile, kube.QueueOptions{Workers: 2, Logger: env.Logger})
	env.Mirror.Subscribe(r.observe)
	return r
}

// Run works until ctx ends.
func (r *Releaser) Run(ctx context.Context) { r.queue.Run(ctx) }

func (r *Releaser) observe(change mirror.Change) {
	o := change.Object()
	p, protected := protections[o.Kind]
	if !protected && o.Kind != podKind {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.held, o.UID)
	if protected && change.New.Awaits(p.finalizer) {
		r.held[o.UID] = o
		r.queue.Add(o.UID)
	}
	for uid, held := range r.held {
		if (held.Namespace == "" || held.Namespace == o.Namespace) &&
			slices.Contains(protections[held.Kind].users, o.Kind) {
			r.queue.Add(uid)
		}
	}
}

func (r *Releaser) reconcile(ctx context.Context, uid types.UID) error {
	r.mu.Lock()
	held := r.held[uid]
	r.mu.Unlock()
	if held == nil {
		return nil
	}
	p := protections[held.Kind]
	current, err := r.client.Metadata(ctx, p.resource, held.Namespace, held.Name)
	if !current.Awaits(p.finalizer) {
		return err
	}
	if used, err := p.inUse(ctx, r.client, current); used || err != nil {
		return err
	}
	return r.client.RemoveFinalizer(ctx, current, p.finalizer)
}

func claimInUse(ctx context.Context, client *api.Client, claim *api.Object) (bool, error) {
	var list corev1.PodList
	err := client.Get(ctx, pods.Path(claim.Namespace, ""), &list)
	return slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool { return mounts(&pod, &claim.ObjectMeta) }), err
}

// mounts leaves out a Pod with no node, which can't start with a claim that is being deleted.
func mounts(pod *corev1.Pod, claim *metav1.ObjectMeta) bool {
	// A stopped Pod may be waiting for its own ephemeral claim to go.
	stopped := pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0
	return pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.Ephemeral != nil {
			return !stopped && claim.Name == pod.Name+"-"+volume.Name && metav1.IsControlledBy(claim, pod)
		}
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name
	})
}

func volumeInUse(ctx context.Context, client *api.Client, held *api.Object) (bool, error) {
	var volume corev1.PersistentVolume
	err := client.Get(ctx, volumes.Path("", held.Name), &volume)
	return volume.Status.Phase == corev1.VolumeBound, err
}

func classInUse(ctx context.Context, client *api.Client, class *api.Object) (bool, error) {
	var allVolumes corev1.PersistentVolumeList
	var allClaims corev1.PersistentVolumeClaimList
	if err := client.Get(ctx, volumes.Path("", ""), &allVolumes); err != nil {
		return false, err
	}
	err := client.Get(ctx, claims.Path("", ""), &allClaims)
	named := func(name *string) bool { return ptr.Deref(name, "") == class.Name }
	onVolume := func(v corev1.PersistentVolume) bool { return named(v.Spec.VolumeAttributesClassName) }
	onClaim := func(c corev1.PersistentVolumeClaim) bool {
		change := c.Status.ModifyVolumeStatus
		return named(c.Spec.VolumeAttributesClassName) || named(c.Status.CurrentVolumeAttributesClassName) ||
			change != nil && named(&change.TargetVolumeAttributesClassName)
	}
	return slices.ContainsFunc(allVolumes.Items, onVolume) || slices.ContainsFunc(allClaims.Items, onClaim), err
}
