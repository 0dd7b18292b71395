package controlplane

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// deploy applies the Deployment "web".
func (c cluster) deploy(t *testing.T, replicas int, image, pool string) {
	t.Helper()
	c.apply(t, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: %d, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {nodeSelector: {pool: %s}, containers: [{name: web, image: %q}]}}}}`, replicas, pool, image))
}

// awaitPods waits until the namespace has just count pods, all running and all as wanted.
func (c cluster) awaitPods(t *testing.T, count int, wanted func(corev1.Pod) bool) (pods []corev1.Pod) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d pods are as wanted", count), func() bool {
		list, err := c.client.CoreV1().Pods(c.namespace).List(t.Context(), metav1.ListOptions{})
		check(t, err)
		pods = list.Items
		return len(pods) == count && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil || !wanted(pod)
		})
	})
	return pods
}

func running(image string) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Image == image }
}

func on(node string) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool { return pod.Spec.NodeName == node }
}

func rollOutAndBack(t *testing.T, c cluster) {
	for _, image := range []string{"web:1", "web:2"} {
		c.deploy(t, 3, image, "general")
		match(t, c.run(t, "kubectl rollout status deployment web"), `successfully rolled out`)
		c.awaitPods(t, 3, running(image))
	}
	c.run(t, "kubectl rollout undo deployment web")
	match(t, c.run(t, "kubectl rollout status deployment web"), `successfully rolled out`)
	c.awaitPods(t, 3, running("web:1"))
	match(t, c.run(t, "kubectl rollout history deployment web"), `CHANGE-CAUSE\n2 .*\n3 `)

	// The garbage collector follows the owners down to the pods.
	c.run(t, "kubectl delete deployment web --cascade=foreground")
	match(t, c.run(t, "kubectl get replicasets,pods -o name"), `^$`)
}

func completeJob(t *testing.T, c cluster) {
	c.apply(t, `{apiVersion: batch/v1, kind: Job, metadata: {name: work}, spec: {completions: 3, parallelism: 2,
  template: {spec: {nodeSelector: {pool: general}, restartPolicy: Never, containers: [{name: work, image: work}]}}}}`)
	c.run(t, "kubectl wait job work --for=condition=Complete --timeout=2m")
	match(t, c.run(t, "kubectl get job work -o jsonpath={.status.succeeded}"), `^3$`)
}

func fillEndpointSlices(t *testing.T, c cluster) {
	c.apply(t, `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`)
	for _, replicas := range []int{3, 1} {
		c.deploy(t, replicas, "web:1", "general")
		var want []string
		for _, pod := range c.awaitPods(t, replicas, running("web:1")) {
			want = append(want, pod.Status.PodIP)
		}
		slices.Sort(want)
		eventually(t, fmt.Sprint("the ready endpoints are ", want), func() bool {
			list, err := c.client.DiscoveryV1().EndpointSlices(c.namespace).List(t.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=web"})
			check(t, err)
			var ready []string
			for _, slice := range list.Items {
				for _, endpoint := range slice.Endpoints {
					if *endpoint.Conditions.Ready {
						ready = append(ready, endpoint.Addresses...)
					}
				}
			}
			slices.Sort(ready)
			return slices.Equal(ready, want)
		})
	}
}

func enforceQuota(t *testing.T, c cluster) {
	c.run(t, "kubectl create quota few --hard=pods=2")
	c.run(t, "kubectl wait quota few --for=jsonpath={.status.used.pods}=0 --timeout=2m")
	create := func(name string, dryRun ...string) error {
		_, err := c.client.CoreV1().Pods(c.namespace).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.PodSpec{NodeSelector: map[string]string{"pool": "general"}, Containers: []corev1.Container{{Name: "web", Image: "web:1"}}},
		}, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	eventually(t, "admission knows the quota's usage", func() bool { return create("first", metav1.DryRunAll) == nil })
	check(t, create("first"))
	check(t, create("second"))
	// The controller may for a moment count from a cache that lacks the newest pod.
	c.awaitPods(t, 2, running("web:1"))
	eventually(t, "a third pod is refused", func() bool {
		err := create("third", metav1.DryRunAll)
		return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota: few")
	})
	c.run(t, "kubectl delete pod first")
	eventually(t, "the controller gives the room back", func() bool { return create("third") == nil })
}

func drainWithinBudget(t *testing.T, c cluster) {
	c.run(t, "kubectl cordon new")
	c.deploy(t, 2, "web:1", "drained")
	c.awaitPods(t, 2, on("old"))
	c.run(t, "kubectl create poddisruptionbudget web --selector=app=web --min-available=1")
	c.run(t, "kubectl wait poddisruptionbudget web --for=jsonpath={.status.disruptionsAllowed}=1 --timeout=2m")

	// One pod may go. Its replacement has nowhere to run, so the other has to stay.
	drain := harness.StartProgram(t, c.command("kubectl drain old"))
	awaitOutput(t, drain, `pod/web-\S+ evicted`)
	kept := awaitOutput(t, drain, `evicting pods/"(\S+)".*would violate the pod's disruption budget`)[1]
	pod, err := c.client.CoreV1().Pods(c.namespace).Get(t.Context(), kept, metav1.GetOptions{})
	if err != nil || pod.DeletionTimestamp != nil {
		t.Fatalf("the budget did not keep %s: %v", kept, err)
	}
	c.run(t, "kubectl uncordon new")
	check(t, drain.Wait())
	c.awaitPods(t, 2, on("new"))
}

func deleteNamespace(t *testing.T, c cluster) {
	c.deploy(t, 2, "web:1", "general")
	c.run(t, "kubectl create secret generic password --from-literal=a=b")
	c.run(t, "kubectl expose deployment web --port=80")
	c.awaitPods(t, 2, running("web:1"))
	c.run(t, "kubectl delete namespace "+c.namespace)
	match(t, c.run(t, "kubectl get all,secrets,configmaps,serviceaccounts,endpointslices -o name"), `^$`)
}
