package e2e

import (
	"encoding/base64"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestAMistypedConfigShowsItsPasswordNowhere(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	for config, cause := range map[string]string{
		"{password:hunter2}":                 "has no value",
		"{'password:hunter2': 1}":            "runs on into its value",
		"{dialTimeout: 5s password:hunter2}": "is not a duration",
		"{endpoints: ['http://127.0.0.1:1'], username: u, passwordFile: hunter2}": "give the path of a file",
	} {
		r.write("config.yaml", "plugins: {storage: {config: "+config+"}}")
		check(t, r.Signal(syscall.SIGHUP))
		eventually(t, "the log has the cause", func() bool { return strings.Contains(r.Log(), cause) })
		for _, command := range []string{"reload", "status"} {
			result, err := r.Run(command)
			check(t, err)
			if shown := result.Stdout + result.Stderr + r.Log(); strings.Contains(shown, "hunter2") {
				t.Errorf("after %s with %s: %s", command, config, shown)
			}
		}
	}
	result, err := r.Run("reload", "--set", "plugins.storage.config.password=", "hunter2")
	check(t, err)
	if !strings.Contains(result.Stderr, "as one argument") || strings.Contains(result.Stderr, "hunter2") {
		t.Errorf("a stray argument gave %+v", result)
	}
}

func TestAuditMissesNoRequestAndShowsNoStoredSecret(t *testing.T) {
	t.Parallel()
	r := startReloadable(t, "")
	secrets, stored := r.Client(harness.Admin).CoreV1().Secrets(namespace), []byte("hunter2-stored")
	_, err := secrets.Create(bounded(t), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "db"}, Data: map[string][]byte{"password": stored},
	}, metav1.CreateOptions{})
	check(t, err)

	for _, level := range []string{"Metadata", "Request"} {
		name := strings.ToLower(level)
		r.write("policy.yaml", "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived], rules: [{level: "+level+", users: [admin]}]}")
		r.reload("audit: {policyFile: policy.yaml, path: " + name + ".log}")
		if _, err := secrets.Patch(bounded(t), "db", types.MergePatchType, []byte(`{"data":{"user":"not base64!"}}`), metav1.PatchOptions{}); err == nil {
			t.Fatal("the bad patch was accepted")
		}
		_, err := secrets.Patch(bounded(t), "flow-"+name, types.ApplyYAMLPatchType,
			[]byte("{apiVersion: v1, kind: Secret, metadata: {name: flow-"+name+"}}"), metav1.PatchOptions{FieldManager: "test"})
		check(t, err)
		// Only protobuf can carry fields that are not JSON.
		check(t, r.Client(harness.Admin).CoreV1().RESTClient().Post().Namespace(namespace).Resource("secrets").
			SetHeader("Content-Type", runtime.ContentTypeProtobuf).Body(secretWithoutJSON(t, "odd-"+name, stored)).Do(bounded(t)).Error())

		var events string
		eventually(t, "each request has its event", func() bool {
			content, _ := os.ReadFile(r.path(name + ".log"))
			events = string(content)
			return strings.Contains(events, `"code":422`) && strings.Contains(events, `"name":"flow-`+name) &&
				strings.Contains(events, `"name":"odd-`+name)
		})
		if all := events + r.Log(); strings.Contains(all, base64.StdEncoding.EncodeToString(stored)) || strings.Contains(all, "Encoding failed") {
			t.Errorf("at %s, the Secret is in %s", level, all)
		}
		if hasBody := strings.Contains(events, `"requestObject":{"apiVersion":"v1","kind":"Secret"`); hasBody != (level == "Request") {
			t.Errorf("at %s, the events are %s", level, events)
		}
	}

	r.reload("audit: {policyFile: policy.yaml, path: /dev/stdout}")
	r.wantCode(harness.Admin, http.MethodGet, "/version?through-the-link", http.StatusOK)
	eventually(t, "standard output has the event", func() bool { return strings.Contains(r.Log(), "through-the-link") })
	losses := func() bool {
		_, _, page := exchange(t, r.Config(harness.Admin), http.MethodGet, "/metrics")
		wantContains(t, page, `apiserver_audit_error_total{plugin="log"} `, `apiserver_audit_level_total{level="Request"} `)
		return !strings.Contains(page, "apiserver_audit_error_total{plugin=\"log\"} 0\n")
	}
	if losses() {
		t.Error("a loss was counted while the log worked")
	}
	r.reload("audit: {policyFile: policy.yaml, path: /dev/full}")
	eventually(t, "a loss is counted", losses)
}

func secretWithoutJSON(t *testing.T, name string, value []byte) []byte {
	t.Helper()
	fields := &metav1.FieldsV1{}
	fields.SetRawBytes([]byte("{not JSON"))
	secret := corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "m", FieldsV1: fields}}},
		Data:       map[string][]byte{"password": value},
	}
	raw, err := secret.Marshal()
	check(t, err)
	envelope, err := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Raw: raw}).Marshal()
	check(t, err)
	return append([]byte("k8s\x00"), envelope...)
}
