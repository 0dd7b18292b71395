package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestAdmissionFileHoldsUntilARestart_Slow(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "admission.yaml")
	setLevel := func(level string) {
		check(t, os.WriteFile(file, []byte(`apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: PodSecurity
  configuration: {apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, defaults: {enforce: `+level+`}}`), 0o600))
	}
	setLevel("restricted")
	server := harness.StartBulkhead(t, harness.Options{Set: []string{"admission.configFile=" + strconv.Quote(file), "admission.disable=[ServiceAccount]"}})
	createPod := func() error {
		pod := &corev1.Pod{ObjectMeta: named("web"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}}
		_, err := server.Client(harness.Admin).CoreV1().Pods(namespace).Create(bounded(t), pod, metav1.CreateOptions{})
		return err
	}
	run := func(command string, exitCode int, want ...string) {
		t.Helper()
		result, err := server.Run(strings.Fields(command)...)
		check(t, err)
		for _, text := range want {
			if !strings.Contains(result.Stderr, text) {
				t.Errorf("bulkhead %s did not say %q: %s", command, text, result.Stderr)
			}
		}
		if result.ExitCode != exitCode {
			t.Errorf("bulkhead %s gave %+v, want exit code %d", command, result, exitCode)
		}
	}

	run("reload", 0)
	setLevel("lax")
	for _, command := range []string{"reload", "config check", "serve"} {
		run(command, 1, file, "enforce: must be one of")
	}
	setLevel("baseline")
	run("reload", 1, file, "can't change at a reload")
	if err := createPod(); err == nil || !strings.Contains(err.Error(), `violates PodSecurity "restricted:latest"`) {
		t.Errorf("after the rejected reloads: %v", err)
	}

	check(t, server.Stop())
	check(t, server.Start())
	check(t, createPod())
}

func TestPoliciesFromFiles(t *testing.T) {
	t.Parallel()
	folder, file := t.TempDir(), filepath.Join(t.TempDir(), "admission.yaml")
	check(t, os.WriteFile(filepath.Join(folder, "policy.yaml"), []byte(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: names.static.k8s.io}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
  validations: [{expression: "object.metadata.name != 'refused'", message: not that name}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: names.static.k8s.io}
spec: {policyName: names.static.k8s.io, validationActions: [Deny]}
`), 0o600))
	check(t, os.WriteFile(file, []byte(`apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ValidatingAdmissionPolicy
  configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: ValidatingAdmissionPolicyConfiguration, staticManifestsDir: `+strconv.Quote(folder)+`}`), 0o600))
	server := harness.StartBulkhead(t, harness.Options{Set: []string{"admission.configFile=" + strconv.Quote(file)}})
	configMaps := server.Client(harness.Admin).CoreV1().ConfigMaps(namespace)
	_, err := configMaps.Create(bounded(t), &corev1.ConfigMap{ObjectMeta: named("refused")}, metav1.CreateOptions{})
	if err == nil || !strings.Contains(err.Error(), "not that name") {
		t.Errorf("the very first request got %v", err)
	}
	_, err = configMaps.Create(bounded(t), &corev1.ConfigMap{ObjectMeta: named("allowed")}, metav1.CreateOptions{})
	check(t, err)
}

func TestBadKubeletSettingsStopTheStart(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "kubelet.pem")
	check(t, os.WriteFile(file, []byte("not PEM"), 0o600))
	for setting, want := range map[string]string{
		"{caFile: FILE}": "kubelet.caFile " + file,
		"{clientCertFile: FILE, clientKeyFile: FILE}": "kubelet.clientCertFile " + file,
		"{clientCertFile: FILE}":                      "needs kubelet.clientKeyFile",
		"{addressTypes: [InternalIp]}":                `kubelet.addressTypes: unknown type "InternalIp"`,
	} {
		setting = "kubelet=" + strings.ReplaceAll(setting, "FILE", strconv.Quote(file))
		result, err := harness.Command{Program: "bulkhead", Args: []string{"serve", "--listen=127.0.0.1:0", "--data-dir=" + t.TempDir(), "--set", setting}}.Run()
		check(t, err)
		if result.ExitCode != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s gave %+v, want %q", setting, result, want)
		}
	}
}
