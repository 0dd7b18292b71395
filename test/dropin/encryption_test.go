package dropin

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func localKey(kind, name string) string {
	secret := sha256.Sum256([]byte(name))
	return fmt.Sprintf("{%s: {keys: [{name: %s, secret: %q}]}}", kind, name, base64.StdEncoding.EncodeToString(secret[:]))
}

// encryptionConfig takes resources and their providers by turns.
func encryptionConfig(rules ...string) []byte {
	text := []byte("apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n")
	for i := 0; i < len(rules); i += 2 {
		text = fmt.Appendf(text, "- {resources: ['%s'], providers: [%s]}\n", strings.ReplaceAll(rules[i], ",", "','"), rules[i+1])
	}
	return text
}

func storedValues(t *testing.T, etcd *harness.Etcd, prefix string) map[string]string {
	raw, err := etcd.Client()
	check(t, err)
	defer func() { _ = raw.Close() }()
	found, err := raw.Get(bounded(t), "/registry/"+prefix, clientv3.WithPrefix())
	check(t, err)
	values := map[string]string{}
	for _, item := range found.Kvs {
		values[strings.TrimPrefix(string(item.Key), "/registry/")] = string(item.Value)
	}
	return values
}

func wantText(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("got %v, want an error with %q", err, text) //nolint:errorlint // It may be nil.
	}
	return nil
}

func awaitLog(t *testing.T, log func() string, text string) {
	t.Helper()
	eventually(t, func() error { return wantText(errors.New(log()), text) })
}

func TestAnEncryptedEtcdIsHandedOverAndBack(t *testing.T) {
	t.Parallel()
	file := write(t, "encryption.yaml", encryptionConfig(
		"secrets", startKMS(t).provider(), "configmaps", "{identity: {}}", "events", localKey("secretbox", "box"),
		"*.apps", localKey("aesgcm", "gcm"), "*.*", localKey("aescbc", "cbc"),
	))
	etcd := harness.StartEtcd(t)
	handOverAndBack(t, harness.ReferenceOptions{Etcd: etcd, Args: append([]string{"--encryption-provider-config=" + file}, betaFlags...)})
	heads := map[string]string{
		"secrets": "k8s:enc:kms:v2:vault:", "configmaps": "k8s\x00", "events": "k8s:enc:secretbox:v1:box:", "ranges": "", "bulkhead": "", "peerserverleases": "",
		"deployments": "k8s:enc:aesgcm:", "daemonsets": "k8s:enc:aesgcm:", "replicasets": "k8s:enc:aesgcm:",
		"statefulsets": "k8s:enc:aesgcm:", "controllerrevisions": "k8s:enc:aesgcm:",
	}
	for key, value := range storedValues(t, etcd, "") {
		folder, _, _ := strings.Cut(key, "/")
		want, special := heads[folder]
		if !special {
			want = "k8s:enc:aescbc:v1:cbc:"
		}
		if !strings.HasPrefix(value, want) {
			t.Errorf("%s begins with %.24q, want %q", key, value, want)
		}
	}
}

func TestServeLeavesKubeAPIServersSecretsAsTheyAre(t *testing.T) {
	t.Parallel()
	etcd := harness.StartEtcd(t)
	check(t, harness.StartReference(t, harness.ReferenceOptions{Etcd: etcd}).Close())
	b := harness.StartBulkhead(t, harness.Options{Set: []string{"plugins.storage.config={endpoints: ['" + etcd.URL + "']}"}})
	awaitLog(t, b.Log, "so that kube-apiserver can take its store back")
	createSecret(t, b.Endpoint, "one")
	if value := storedValues(t, etcd, "secrets/")["secrets/default/one"]; !strings.HasPrefix(value, "k8s\x00") {
		t.Errorf("the Secret begins with %.24q", value)
	}
}

func createSecret(t *testing.T, server harness.Endpoint, name string, owners ...metav1.OwnerReference) *corev1.Secret {
	t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners}, StringData: map[string]string{"password": "hunter2"}}
	secret, err := server.Client(harness.Admin).CoreV1().Secrets("default").Create(bounded(t), secret, metav1.CreateOptions{})
	check(t, err)
	return secret
}

func TestKeysAreRotatedThroughTheFile(t *testing.T) {
	t.Parallel()
	old, next := localKey("aescbc", "old"), localKey("secretbox", "new")
	etcd, file := harness.StartEtcd(t), write(t, "encryption.yaml", encryptionConfig("secrets", old))
	server := standIn(t, harness.ReferenceOptions{Etcd: etcd, Args: []string{
		"--encryption-provider-config=" + file, "--encryption-provider-config-automatic-reload",
	}})
	secret, secrets := createSecret(t, server.Endpoint, "one"), server.Client(harness.Admin).CoreV1().Secrets("default")

	check(t, os.WriteFile(file, encryptionConfig("secrets", next), 0o600))
	awaitLog(t, server.Log, "aescbc:old")
	check(t, os.WriteFile(file, encryptionConfig("secrets", next+", "+old), 0o600))
	awaitLog(t, server.Log, "applied a changed file")
	rewritten, err := secrets.Update(bounded(t), secret, metav1.UpdateOptions{})
	check(t, err)
	again, err := secrets.Update(bounded(t), rewritten, metav1.UpdateOptions{})
	check(t, err)
	value := storedValues(t, etcd, "secrets/")["secrets/default/one"]
	if !strings.HasPrefix(value, "k8s:enc:secretbox:v1:new:") || again.ResourceVersion != rewritten.ResourceVersion {
		t.Errorf("two equal updates gave %s and %s, and %.24q", rewritten.ResourceVersion, again.ResourceVersion, value)
	}

	check(t, os.WriteFile(file, encryptionConfig("secrets", next), 0o600))
	eventually(t, func() error {
		metrics, err := server.Client(harness.Admin).CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(bounded(t))
		if err != nil || strings.Count(server.Log(), "applied a changed file") != 2 {
			return fmt.Errorf("the old key has not gone: %w", err)
		}
		return wantText(errors.New(string(metrics)), "apiserver_encryption_config_controller_automatic_reloads_total")
	})
	_, err = secrets.Get(bounded(t), "one", metav1.GetOptions{})
	check(t, err)
}

func TestNothingIsLostWhileTheKMSIsDown(t *testing.T) {
	t.Parallel()
	vault := startKMS(t)
	file := write(t, "encryption.yaml", encryptionConfig("secrets,services", vault.provider(), "*.*", localKey("aesgcm", "gcm")))
	b := harness.StartBulkhead(t, harness.Options{Controllers: true, Set: []string{
		"encryption.configFile=" + strconv.Quote(file), "plugins.allocator.config.repairInterval=50ms",
	}})
	client := b.Client(harness.Admin)
	secrets, services := client.CoreV1().Secrets("default"), client.CoreV1().Services("default")
	probe := func(path string) error {
		_, err := client.CoreV1().RESTClient().Get().AbsPath(path).MaxRetries(0).DoRaw(bounded(t))
		return err
	}
	owner := createSecret(t, b.Endpoint, "owner")
	createSecret(t, b.Endpoint, "dependent", metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: owner.Name, UID: owner.UID})
	web := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	web, err := services.Create(bounded(t), web, metav1.CreateOptions{})
	check(t, err)

	// The data keys that a host has opened outlast the provider.
	vault.kill()
	createSecret(t, b.Endpoint, "meanwhile")
	eventually(t, func() error { return wantText(probe("/readyz/kms-providers"), "") })
	check(t, probe("/livez"))

	check(t, b.Stop())
	started := make(chan error, 1)
	go func() { started <- b.Start() }()
	awaitLog(t, b.Log, "a KMS provider does not answer")
	awaitLog(t, b.Log, "serving requests while unready")
	_, got := secrets.Get(bounded(t), "owner", metav1.GetOptions{})
	_, listed := secrets.List(bounded(t), metav1.ListOptions{LabelSelector: "a=b"})
	forced := secrets.Delete(bounded(t), "owner", metav1.DeleteOptions{IgnoreStoreReadErrorWithClusterBreakingPotential: new(true)})
	for _, err := range []error{got, listed, forced} {
		if !apierrors.IsServiceUnavailable(err) || !strings.Contains(err.Error(), "kms:vault") {
			t.Errorf("got %v, want 503 with the provider's name", err)
		}
	}
	vault.start("right")
	check(t, <-started)

	rival := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "rival"}, Spec: web.Spec}
	_, err = services.Create(bounded(t), rival, metav1.CreateOptions{})
	check(t, wantText(err, "already allocated"))
	_, err = secrets.Get(bounded(t), "dependent", metav1.GetOptions{})
	check(t, err)
	check(t, secrets.Delete(bounded(t), "owner", metav1.DeleteOptions{}))
	eventually(t, func() error {
		_, err := secrets.Get(bounded(t), "dependent", metav1.GetOptions{})
		return wantText(err, "not found")
	})
	if strings.Contains(b.Log(), "can't be read") || strings.Contains(b.Log(), "damaged") {
		t.Error("a sealed value was taken for a damaged one")
	}

	check(t, b.Stop())
	vault.kill()
	vault.start("wrong")
	check(t, wantText(b.Start(), `"kms:vault"`))
}
