package dropin

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestEveryFlagOfKubeAPIServerIsKnown(t *testing.T) {
	t.Parallel()
	program := filepath.Join(assets(t), "kube-apiserver")
	theirs, _ := run(t, tool(t, "tools/kube-apiserver"), "--help")
	ours, code := run(t, program, "--help")
	flags := regexp.MustCompile(`(?m)^ {2}(?:-., | {4})(--[a-z0-9-]+)( [a-zA-Z])?`).FindAllStringSubmatch(theirs, -1)
	if code != 0 || len(flags) < 150 {
		t.Fatalf("--help exits with %d, and the reference has %d flags", code, len(flags))
	}
	// Switches take no argument, and others take the next one, whatever it looks like.
	line := []string{"--version"}
	for _, flag := range flags {
		if !strings.Contains(ours, "\n  "+flag[1]+" ") {
			t.Errorf("--help lacks %s", flag[1])
		}
		if flag[1] != "--help" && flag[1] != "--version" {
			line = append(line, flag[1])
			if flag[2] != "" {
				line = append(line, "argument")
			}
		}
	}
	want, _ := run(t, tool(t, "tools/kube-apiserver"), "--version")
	if got, code := run(t, program, append(line, "--v=0")...); code != 0 || !strings.HasPrefix(got, want) {
		t.Errorf("--version with every flag exits with %d and prints %q, want %q first", code, got, want)
	}
}

func TestStartIsRefused(t *testing.T) {
	t.Parallel()
	etcd := harness.StartEtcd(t)
	raw, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}})
	check(t, err)
	defer func() { _ = raw.Close() }()
	written, err := raw.Put(bounded(t), "/registry/secrets/default/sealed", "k8s:enc:aescbc:v1:key1:\x00\x01")
	check(t, err)

	program := filepath.Join(assets(t), "kube-apiserver")
	for flag, want := range map[string]string{
		"--v=0":                                  `"/registry/secrets/default/sealed" is encrypted`,
		"--encryption-provider-config=keys.yaml": "keys.yaml: no such file",
		"--feature-gates=NoSuchGate=true":        "NoSuchGate",
		"--runtime-config=api/all=false":         "the server itself relies on",
		"--runtime-config=apps/v7":               "apps/v7 is no version",
		"--authorization-mode=ABAC":              "ABAC",
	} {
		server, err := harness.LaunchReference(harness.ReferenceOptions{Program: program, Etcd: etcd, Args: []string{flag}})
		if err == nil {
			check(t, server.Close())
		}
		if err == nil || !strings.Contains(err.Error(), "exit status 1") || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: %v; want a refusal with %q", flag, err, want)
		}
	}
	now, err := raw.Get(bounded(t), "/")
	check(t, err)
	if now.Header.Revision != written.Header.Revision {
		t.Errorf("refused starts took etcd from revision %d to %d", written.Header.Revision, now.Header.Revision)
	}
}

func TestFlagsTakeEffect(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	chain, key, err := cert.GenerateSelfSignedCertKey("proxy", nil, nil)
	check(t, err)
	authority := write(t, "proxy.crt", chain)
	server := standIn(t, harness.ReferenceOptions{Args: []string{
		"--advertise-address=192.0.2.10", "--endpoint-reconciler-type=lease", "--external-hostname=api.example.com",
		"--service-cluster-ip-range=10.7.0.5/24", "--default-not-ready-toleration-seconds=7", "--tls-min-version=VersionTLS13",
		"--runtime-config=batch/v1/cronjobs=false", "--feature-gates=kube:GenericWorkload=true,AllAlpha=true", "--goaway-chance=0.01",
		"--admission-control=DefaultTolerationSeconds", "--watch-cache-sizes=deployments.apps#0", "--max-requests-inflight=0",
		"--max-mutating-requests-inflight=0", "--enable-priority-and-fairness=false",
		"--proxy-client-cert-file=" + authority, "--proxy-client-key-file=" + write(t, "proxy.key", key),
		"--requestheader-client-ca-file=" + authority, "--requestheader-username-headers=X-Remote-User",
	}})
	client := server.Client(harness.Admin)

	pod, err := client.CoreV1().Pods("absent").Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
	}, metav1.CreateOptions{})
	check(t, err)
	if got := pod.Spec.Tolerations; len(got) != 2 || *got[0].TolerationSeconds != 7 || *got[1].TolerationSeconds != 300 {
		t.Errorf("tolerations are %v", got)
	}
	if _, err := client.BatchV1().CronJobs("").List(ctx, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("listing CronJobs, which are off: %v", err)
	}
	for path, want := range map[string]string{
		"/api":                "api.example.com:",
		"/apis/batch/v1/jobs": "JobList",
		"/api/v1/namespaces/default/services/kubernetes":                               `"10.7.0.1"`,
		"/api/v1/namespaces/default/endpoints/kubernetes":                              `"192.0.2.10"`,
		"/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication": strings.Split(string(chain), "\n")[2],
	} {
		eventually(t, func() error {
			if body, err := client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(ctx); err != nil || !strings.Contains(string(body), want) {
				return fmt.Errorf("%s is %s (%w), want %s in it", path, body, err, want)
			}
			return nil
		})
	}
	renewed, _, err := cert.GenerateSelfSignedCertKey("proxy", nil, nil)
	check(t, err)
	check(t, os.WriteFile(authority, renewed, 0o600))
	eventually(t, func() error {
		published, err := client.CoreV1().ConfigMaps("kube-system").Get(ctx, "extension-apiserver-authentication", metav1.GetOptions{})
		if err == nil && !strings.Contains(published.Data["requestheader-client-ca-file"], string(renewed)) {
			err = errors.New("the front proxy's new CA is not published")
		}
		return err
	})
	if connection, err := tls.Dial("tcp", strings.TrimPrefix(server.URL, "https://"), &tls.Config{MaxVersion: tls.VersionTLS12}); err == nil {
		_ = connection.Close()
		t.Error("TLS 1.2 is accepted")
	} else if !strings.Contains(err.Error(), "protocol version") {
		t.Errorf("TLS 1.2 gives %v", err)
	}
	for _, want := range []string{"--goaway-chance has no effect", "gate=CBORServingAndStorage"} {
		if !strings.Contains(server.Log(), want) {
			t.Errorf("the log lacks %q", want)
		}
	}
}

// Whoever can read the private folder must not thereby become an administrator.
func TestOnlyTheNamedClientCAIsTrusted(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	server := standIn(t, harness.ReferenceOptions{Env: []string{"BULKHEAD_DATA_DIR=" + data}})
	if _, err := os.Stat(filepath.Join(data, "admin.kubeconfig")); err == nil {
		t.Error("admin.kubeconfig was written")
	}
	pair, err := tls.LoadX509KeyPair(filepath.Join(data, "pki/admin.crt"), filepath.Join(data, "pki/admin.key"))
	check(t, err)
	config := server.Config(harness.Admin)
	trust, err := rest.TLSConfigFor(config)
	check(t, err)
	trust.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, Transport: &http.Transport{TLSClientConfig: trust}})
	requireRefused := func(when string) {
		if _, err := client.CoreV1().Secrets("").List(bounded(t), metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
			t.Errorf("%s, a certificate of the server's own CA gets %v, want 401", when, err)
		}
	}
	requireRefused("at the start")
	check(t, syscall.Kill(server.PID(), syscall.SIGHUP))
	eventually(t, func() error {
		if !strings.Contains(server.Log(), "reloaded") {
			return errors.New("there was no reload")
		}
		return nil
	})
	requireRefused("after a reload")
}

func TestControllersPublishTheAuthorityInCertDir(t *testing.T) {
	t.Parallel()
	server := standIn(t, harness.ReferenceOptions{Env: []string{"BULKHEAD_PLUGINS__CONTROLLERS__ENABLED=true"}})
	// The file holds the leaf and then its issuer, and a leaf is never pinned.
	_, issuer := pem.Decode(server.CA)
	eventually(t, func() error {
		published, err := server.Client(harness.Admin).CoreV1().ConfigMaps("default").Get(bounded(t), "kube-root-ca.crt", metav1.GetOptions{})
		if err == nil && published.Data["ca.crt"] != string(issuer) {
			t.Fatalf("kube-root-ca.crt is %v, want %s", published.Data, issuer)
		}
		return err
	})
}

func TestBetaAPIsAreKubeAPIServers(t *testing.T) {
	t.Parallel()
	options := harness.ReferenceOptions{Args: betaFlags}
	reference, bulkhead := harness.StartReference(t, options).Client(harness.Admin), standIn(t, options).Client(harness.Admin)
	describe := func(client kubernetes.Interface) map[string]string {
		groups, lists, err := client.Discovery().ServerGroupsAndResources()
		check(t, err)
		described := map[string]string{}
		for _, group := range groups {
			described[group.Name] = fmt.Sprint(group.Versions)
		}
		for _, list := range lists {
			for _, resource := range list.APIResources {
				if !strings.Contains(list.GroupVersion, "beta") {
					continue
				}
				path := "/apis/" + list.GroupVersion + "/" + resource.Name
				encoded, err := json.Marshal(resource)
				check(t, err)
				described[path] = string(encoded)
				if !strings.Contains(resource.Name, "/") {
					result := client.Discovery().RESTClient().Get().AbsPath(path).Do(bounded(t))
					described[path] += fmt.Sprint(result.Error(), result.Warnings())
				}
			}
		}
		return described
	}
	want, got := describe(reference), describe(bulkhead)
	for key := range want {
		if got[key] != want[key] {
			t.Errorf("%s is\n%s, want\n%s", key, got[key], want[key])
		}
	}
	if len(got) != len(want) || want["/apis/resource.k8s.io/v1beta1/deviceclasses"] == "" {
		t.Errorf("there are %d groups and beta resources, want %d", len(got), len(want))
	}
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/scheduling.k8s.io/v1beta1"} {
		if body, err := bulkhead.Discovery().RESTClient().Get().AbsPath(path).DoRaw(bounded(t)); err != nil || !strings.Contains(string(body), "v1beta1.PodGroupSpec") {
			t.Errorf("%s does not describe PodGroups: %v", path, err)
		}
	}
}
