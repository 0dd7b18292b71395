package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/standin"
)

func TestAKubeletJoinsWithNoSettingAndIsConfinedAndVerified(t *testing.T) {
	t.Parallel()
	ctx, server := bounded(t), harness.StartBulkhead(t, harness.Options{})
	admin := server.Client(harness.Admin).CoreV1()
	_, err := admin.ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("default")}, metav1.CreateOptions{})
	check(t, err)
	for _, node := range []string{"one", "two"} {
		_, err = admin.Secrets("default").Create(ctx, &corev1.Secret{ObjectMeta: named(node)}, metav1.CreateOptions{})
		check(t, err)
		_, err = admin.Pods("default").Create(ctx, &corev1.Pod{ObjectMeta: named(node), Spec: corev1.PodSpec{
			NodeName: node, ImagePullSecrets: []corev1.LocalObjectReference{{Name: node}}, Containers: []corev1.Container{{Name: "main", Image: "web"}},
		}}, metav1.CreateOptions{})
		check(t, err)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(printed(t, server, "kubeconfig", "--user", "system:node:one", "--group", "system:nodes")))
	check(t, err)
	one := kubernetes.NewForConfigOrDie(config).CoreV1()

	// This is the first request of any node, and it is not tried twice.
	_, err = one.Secrets("default").Get(ctx, "one", metav1.GetOptions{})
	check(t, err)
	register := func(as typedcore.NodesGetter, name string, kubelet *standin.Kubelet) error {
		_, err := as.Nodes().Create(ctx, &corev1.Node{ObjectMeta: named(name), Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(kubelet.Address.Port)}},
		}}, metav1.CreateOptions{})
		return err
	}
	serving := printed(t, server, "certificate", "--node", "one", "--host", "127.0.0.1")
	kubelet := standin.StartKubeletWith(t, []byte(serving), config.CAData)
	check(t, register(one, "one", kubelet))

	_, secretErr := one.Secrets("default").Get(ctx, "two", metav1.GetOptions{})
	for what, err := range map[string]error{
		"reading another node's Secret": secretErr,
		"registering another node":      register(one, "two", kubelet),
		"deleting another node's Pod":   one.Pods("default").Delete(ctx, "two", metav1.DeleteOptions{}),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: %v, want 403", what, err)
		}
	}

	check(t, register(admin, "two", standin.StartKubelet(t, nil)))
	logOf := func(pod string) string {
		log, err := admin.Pods("default").GetLogs(pod, &corev1.PodLogOptions{}).Do(ctx).Raw()
		return fmt.Sprint(string(log), err)
	}
	wantContains(t, logOf("one"), "log of /containerLogs/default/one/main")
	wantContains(t, logOf("two"), "kubelet of node two", "unknown authority", "bulkhead certificate --node two", "kubelet.caFile")
}
