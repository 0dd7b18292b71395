package e2e

import (
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestOnlyInternalWatchesGoPastAnUnreadableValue_Slow(t *testing.T) {
	t.Parallel()
	const key = "/registry/secrets/kube-system/damaged"
	etcd := harness.StartEtcd(t)
	ctx := bounded(t)
	server := harness.StartBulkhead(t, harness.Options{
		Set: []string{onEtcd(etcd), "authentication.bootstrapTokens=true"},
	})
	admin := server.Client(harness.Admin).CoreV1()
	join := func(id string) {
		t.Helper()
		const secret = "0123456789abcdef"
		_, err := admin.Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
			ObjectMeta: named("bootstrap-token-" + id), Type: corev1.SecretTypeBootstrapToken,
			StringData: map[string]string{
				"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true",
			},
		}, metav1.CreateOptions{})
		check(t, err)
		config := server.Config(harness.Anonymous)
		config.BearerToken = id + "." + secret
		reviews := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews()
		eventually(t, "the bootstrap token "+id+" is accepted", func() bool {
			review, err := reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
			return err == nil && review.Status.UserInfo.Username == "system:bootstrap:"+id
		})
	}

	// The first token opens the host's watch of them, which passes over the value among its
	// initial objects, and again as a change.
	raw := rawClient(t, etcd)
	_, err := raw.Put(ctx, key, "k8s\x00\xff")
	check(t, err)
	join("before")
	_, err = raw.Put(ctx, key, "k8s\x00\xfe")
	check(t, err)
	join("behind")

	// A client's watch fails on it, whatever it asks for.
	for _, policy := range []string{"standInForUnreadable", "omitUnreadable"} {
		watcher, err := admin.RESTClient().Get().Namespace(metav1.NamespaceSystem).Resource("secrets").
			Param("watch", "true").Param(policy, "true").Param("timeoutSeconds", "10").Watch(ctx)
		check(t, err)
		var last watch.Event
		for event := range watcher.ResultChan() {
			last = event
		}
		if last.Type != watch.Error || !strings.Contains(apierrors.FromObject(last.Object).Error(), key) {
			t.Errorf("with %s, the watch ended on %+v, want an error that names %s", policy, last, key)
		}
	}
}
