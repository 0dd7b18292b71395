package controlplane

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const (
	heartbeatInterval = 5 * time.Second
	// podResync retries a status write that lost a race.
	podResync = time.Second
)

// nodes does what kubelets would, and runs nothing. The addresses that it gives pods are never dialled.
type nodes struct {
	client  kubernetes.Interface
	started int
}

// startNodes registers nodes, given with their label "pool", and keeps them and their pods up.
func startNodes(t *testing.T, client kubernetes.Interface, pools map[string]string) {
	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("100"), corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("8Gi")}
	n := &nodes{client: client}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for name, pool := range pools {
		_, err := client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool, corev1.LabelHostname: name}},
			Status:     corev1.NodeStatus{Capacity: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		}, metav1.CreateOptions{})
		check(t, err)
		running.Go(func() {
			wait.UntilWithContext(t.Context(), func(ctx context.Context) { n.heartbeat(ctx, t, name) }, heartbeatInterval)
		})
	}

	factory := informers.NewSharedInformerFactoryWithOptions(client, podResync,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.FieldSelector = "spec.nodeName!=" }))
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { n.tend(t.Context(), pod.(*corev1.Pod)) },
		UpdateFunc: func(_, pod any) { n.tend(t.Context(), pod.(*corev1.Pod)) },
	})
	check(t, err)
	factory.StartWithContext(t.Context())
	t.Cleanup(factory.Shutdown)
}

func (n *nodes) heartbeat(ctx context.Context, t *testing.T, name string) {
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": %q}]}}`, time.Now().Format(time.RFC3339))
	if _, err := n.client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil && ctx.Err() == nil {
		t.Errorf("the heartbeat of %s: %v", name, err)
	}
}

// tend starts a new pod, which succeeds at once if it is not to be restarted, and removes a deleted one.
func (n *nodes) tend(ctx context.Context, pod *corev1.Pod) {
	pods, pod := n.client.CoreV1().Pods(pod.Namespace), pod.DeepCopy()
	switch {
	case pod.DeletionTimestamp != nil:
		_ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		return
	case pod.Status.Phase != corev1.PodPending:
		return
	case pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		pod.Status.Phase = corev1.PodSucceeded
	default:
		n.started++
		pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, fmt.Sprintf("192.0.2.%d", n.started%254+1)
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	_, _ = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
}
