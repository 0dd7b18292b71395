package sdk

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestReleasedHostsArriveAtOneClusterKey(t *testing.T) {
	t.Parallel()
	built := buildReleased(t, "host/cmd/bulkhead", "plugins/storage-etcd", "plugins/allocator-bitmap")
	program := filepath.Join(built, "bulkhead")
	for _, shared := range []string{"copied files", "signingKeyFile", "nothing"} {
		t.Run(shared, func(t *testing.T) {
			t.Parallel()
			options := harness.Options{Program: program, Set: []string{
				fmt.Sprintf("plugins.storage.config.endpoints=[%q]", harness.StartEtcd(t).URL),
				"plugins.cacher.enabled=false", "plugins.flowcontrol.enabled=false", "plugins.aggregator.enabled=false",
			}}
			if shared == "signingKeyFile" {
				key, err := keyutil.MakeEllipticPrivateKeyPEM()
				check(t, err)
				file := filepath.Join(t.TempDir(), "signing.key")
				check(t, os.WriteFile(file, key, 0o600))
				options.Set = append(options.Set, "authentication.serviceAccounts.signingKeyFile="+strconv.Quote(file))
			}
			first := harness.StartBulkhead(t, options)
			if shared == "copied files" {
				options.KeysOf = first
			}
			second := harness.StartBulkhead(t, options)
			rollUpgrade(t, first, second, shared == "nothing")
		})
	}
}

func rollUpgrade(t *testing.T, first, second *harness.Bulkhead, keysDiffer bool) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kept"}, StringData: map[string]string{"key": "value"}}
	_, err := first.Client(harness.Admin).CoreV1().Secrets("default").Create(t.Context(), secret, metav1.CreateOptions{})
	check(t, err)
	handedOut := append(credentialsOf(t, first, "one"), credentialsOf(t, second, "other")...)
	upgrade := func(b *harness.Bulkhead) error {
		check(t, b.Stop())
		b.Options.Program = ""
		return b.Start()
	}
	keyOf := func(b *harness.Bulkhead) string { return filepath.Join(b.DataDir, "pki", "cluster.key") }

	// The released host is idle, on loopback, and runs no controllers, so it leaves no trace.
	check(t, upgrade(first))
	refused, err := first.Run("keys", "rotate", "ca")
	if check(t, err); refused.ExitCode != 1 || !strings.Contains(refused.Stderr, "a host of an earlier release; upgrade it") {
		t.Errorf("a rotation beside a released host gave %+v", refused)
	}
	get(t, second, harness.Admin, "/api/v1/namespaces/default/secrets/kept", http.StatusOK)

	key, err := os.ReadFile(keyOf(first))
	check(t, err)
	if err = upgrade(second); keysDiffer {
		if err == nil || !strings.Contains(second.Log(), keyOf(second)+" is missing") {
			t.Fatalf("a host with other keys gave %v", err)
		}
		check(t, os.WriteFile(keyOf(second), key, 0o600))
		err = second.Start()
	}
	check(t, err)
	if other, err := os.ReadFile(keyOf(second)); err != nil || !bytes.Equal(other, key) {
		t.Errorf("the second host has another cluster key, or %v", err)
	}
	await(t, "history of them in the clear is gone", func() string { return first.Log() + second.Log() })
	rotated, err := second.Run("keys", "rotate", "ca")
	if check(t, err); rotated.ExitCode != 0 {
		t.Fatalf("a rotation after the upgrade gave %+v", rotated)
	}
	for _, b := range []*harness.Bulkhead{first, second} {
		for i, config := range handedOut {
			config.Host = b.URL
			if _, err := kubernetes.NewForConfigOrDie(config).Discovery().ServerGroups(); err != nil {
				t.Errorf("credential %d from before the upgrade: %v", i, err)
			}
		}
		get(t, b, harness.Admin, "/api/v1/namespaces/default/secrets/kept", http.StatusOK)
	}
}

// credentialsOf returns a host's admin.kubeconfig, and a token that it has signed.
func credentialsOf(t *testing.T, b *harness.Bulkhead, account string) []*rest.Config {
	admin, err := b.AdminConfig()
	check(t, err)
	accounts := b.Client(harness.Admin).CoreV1().ServiceAccounts("default")
	_, err = accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{})
	check(t, err)
	answer, err := accounts.CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(t, err)
	robot := rest.AnonymousClientConfig(admin)
	robot.BearerToken = answer.Status.Token
	return []*rest.Config{admin, robot}
}
