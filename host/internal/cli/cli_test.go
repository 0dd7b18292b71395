package cli

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

func TestServeStatusStopAndRestart(t *testing.T) {
	dataDir := filepath.Join(t.TempDir(), "it's my $data")
	failsWith(t, "no server is running", dataDir, "status")

	first := launch(t, dataDir, "serve")
	exported, err := exec.Command("sh", "-c", first.awaitReady(t)+`; printf %s "$KUBECONFIG"`).Output()
	if must(t, err); string(exported) != datadir.Kubeconfig(dataDir) {
		t.Errorf("the printed line exports %q", exported)
	}
	maps := first.client(t).CoreV1().ConfigMaps("default")
	created, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, metav1.CreateOptions{})
	must(t, err)

	var status routes.Status
	must(t, json.Unmarshal([]byte(succeeds(t, dataDir, "status", "-o", "json")), &status))
	if status.State != "ready" || status.PID != first.Process.Pid || len(status.Plugins) != len(defaultPlugins) {
		t.Fatalf("status is %+v", status)
	}
	tables := succeeds(t, dataDir, "status")
	for _, want := range []string{"storage-etcd", fmt.Sprint(status.Plugins[0].PID), "rbac/bootstrap-roles", "LOOP"} {
		if !strings.Contains(tables, want) {
			t.Errorf("status lacks %q:\n%s", want, tables)
		}
	}
	succeeds(t, dataDir, "config", "check", "--config", "../../../config.yaml")
	failsWith(t, fmt.Sprintf("in use by another bulkhead (pid %d)", first.Process.Pid), dataDir, "serve")
	failsWith(t, status.Address+" is already in use", t.TempDir(), "serve", "--listen", status.Address)

	watch, err := first.client(t).CoreV1().RESTClient().Get().Resource("secrets").Param("watch", "true").Stream(t.Context())
	must(t, err)
	must(t, first.Process.Signal(syscall.SIGTERM))
	if _, err := io.ReadAll(watch); err != nil {
		t.Errorf("the watch was cut off rather than ended: %v", err)
	}
	if _, code := first.wait(); code != 0 || strings.Count(first.stderr.String(), "\n") > 6 || strings.Contains(first.stderr.String(), "[ERROR]") {
		t.Errorf("exit code %d, want 0 and a few quiet lines:\n%s", code, &first.stderr)
	}
	if syscall.Kill(status.Plugins[0].PID, 0) == nil {
		t.Error("the storage plugin outlived the host")
	}

	failsWith(t, "holds the data of storage-etcd", dataDir, "serve", "--set", "plugins.storage.use=other")
	second := launch(t, dataDir, "serve")
	second.awaitReady(t)
	kept, err := second.client(t).CoreV1().ConfigMaps("default").Get(t.Context(), "kept", metav1.GetOptions{})
	if must(t, err); kept.UID != created.UID {
		t.Errorf("UID %s after the restart, want %s", kept.UID, created.UID)
	}
}

func TestMistakesGiveOneMessage(t *testing.T) {
	for arguments, want := range map[string]string{
		"sevre":                       "did you mean 'bulkhead serve'?",
		"config chek":                 "did you mean 'bulkhead config check'?",
		"serve --port 1":              "unknown flag: --port; see 'bulkhead serve --help'",
		"serve settings.yaml":         "--config FILE",
		"serve --config a --config b": "one file",
		"status -o xml":               "must be table or json",
	} {
		failsWith(t, want, t.TempDir(), strings.Fields(arguments)...)
	}
}

func TestServeAndCheckRefuseTheSameSettings(t *testing.T) {
	for set, want := range map[string]string{
		"lisen=x": `did you mean "listen"?`,
		"chain=[request-info, authorize, authenticate]":     `"authenticate" must come before "authorize"`,
		"delegates=[builtin, other]":                        `unknown delegate "other"`,
		"delegates=[]":                                      "builtin is missing",
		"authorization.modes=[ABAC]":                        `"ABAC" is not supported`,
		"authentication.tokenFile=absent.csv":               "absent.csv",
		"authentication.clientCAFile=absent.crt":            "absent.crt",
		"pluginDir=absent":                                  "absent is not a directory",
		"plugins.extra.use=extra":                           "there is no bulkhead-extra in",
		"plugins.storage.use=absent":                        "bulkhead-absent",
		"plugins.storage.config.colour=red":                 "colour",
		"plugins.storage.sha256=" + strings.Repeat("0", 64): "has sha256",
	} {
		dataDir := filepath.Join(t.TempDir(), "data")
		failsWith(t, want, dataDir, "config", "check", "--set", set)
		if exists(dataDir) {
			t.Errorf("%s: config check made the data directory", set)
		}
		failsWith(t, want, dataDir, "serve", "--set", set)
		if exists(filepath.Join(dataDir, "bulkhead.json")) {
			t.Errorf("%s: the failed start recorded a backend", set)
		}
	}
}

// heldStart launches a server whose storage plugin does not start until release is called.
func heldStart(t *testing.T) (held *process, access *rest.Config, release func()) {
	t.Helper()
	folder := t.TempDir()
	latch := filepath.Join(folder, "latch")
	must(t, syscall.Mkfifo(latch, 0o600))
	script := fmt.Sprintf("#!/bin/sh\nread line < %s\nexec %s\n", shellQuote(latch), shellQuote(filepath.Join(pluginDir, "bulkhead-storage-etcd")))
	must(t, os.WriteFile(filepath.Join(folder, "bulkhead-storage-etcd"), []byte(script), 0o700))
	for _, name := range defaultPlugins[1:] {
		must(t, os.Symlink(filepath.Join(pluginDir, "bulkhead-"+name), filepath.Join(folder, "bulkhead-"+name)))
	}
	held = launch(t, filepath.Join(folder, "data"), "serve", "--set", "pluginDir="+folder)
	eventually(t, "the kubeconfig exists", func() bool { return exists(datadir.Kubeconfig(held.dataDir)) })
	access, err := clientcmd.BuildConfigFromFlags("", datadir.Kubeconfig(held.dataDir))
	must(t, err)
	return held, access, func() { must(t, os.WriteFile(latch, []byte("\n"), 0o600)) }
}

// get returns the code and the body, or the error, as text.
func get(access *rest.Config, path string) string {
	client, err := rest.HTTPClientFor(access)
	if err != nil {
		return err.Error()
	}
	response, err := client.Get(access.Host + path)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func expectAnswer(t *testing.T, access *rest.Config, path string, code int, text string) {
	t.Helper()
	if got := get(access, path); !strings.HasPrefix(got, fmt.Sprint(code, " ")) || !strings.Contains(got, text) {
		t.Errorf("GET %s: %.300s; want %d with %q", path, got, code, text)
	}
}

func TestEarlyRequestsWaitWhileHealthAnswers(t *testing.T) {
	held, admin, release := heldStart(t)
	anonymous := rest.AnonymousClientConfig(admin)
	early := make(chan string, 2)
	go func() { early <- get(admin, "/api/v1/namespaces/default") }()
	go func() { early <- get(anonymous, "/version") }()

	expectAnswer(t, anonymous, "/readyz?exclude=etcd", http.StatusInternalServerError, "[-]informer-sync failed")
	expectAnswer(t, anonymous, routes.StatusPath, http.StatusForbidden, "system:anonymous")
	expectAnswer(t, admin, routes.StatusPath, http.StatusOK, `"state": "starting"`)
	release()
	for range cap(early) {
		if answer := <-early; !strings.HasPrefix(answer, "200 ") {
			t.Errorf("an early request got %s", answer)
		}
	}

	held.awaitReady(t)
	expectAnswer(t, anonymous, "/readyz", http.StatusOK, "ok")
	expectAnswer(t, anonymous, routes.StatusPath, http.StatusForbidden, "system:anonymous")
	expectAnswer(t, admin, "/", http.StatusOK, `"/readyz/poststarthook/rbac/bootstrap-roles"`)
	expectAnswer(t, admin, "/index.html", http.StatusOK, `"/apis/apps/v1"`)
	expectAnswer(t, admin, "/version/", http.StatusOK, `"gitVersion": "v1.37.2+bulkhead`)
	expectAnswer(t, admin, "/metrics", http.StatusOK, "apiserver_request_total")
	for _, path := range []string{"/version/x", "/api/v2", "/api/v1/absent", "/apis/apps/v9/deployments"} {
		expectAnswer(t, admin, path, http.StatusNotFound, "the server could not find the requested resource")
	}
	for _, path := range []string{"/absent", "//version", "/apis/absent/v1/things", "/healthz/absent", "/metrics/", "/apix"} {
		expectAnswer(t, admin, path, http.StatusNotFound, "404 page not found")
	}
}

func TestSignalInMidStartIsACleanStop(t *testing.T) {
	held, admin, _ := heldStart(t)
	expectAnswer(t, admin, routes.StatusPath, http.StatusOK, `"state": "starting"`)
	must(t, held.Process.Signal(syscall.SIGINT))
	if output, code := held.wait(); code != 0 || output != "" {
		t.Errorf("exit code %d, stdout %q:\n%s", code, output, &held.stderr)
	}
}

// stopDuringUpload signals a server that has the head of a create but not yet its body.
func stopDuringUpload(t *testing.T) (stopping *process, upload net.Conn, body string) {
	t.Helper()
	stopping = launch(t, t.TempDir(), "serve")
	stopping.awaitReady(t)
	admin, err := clientcmd.BuildConfigFromFlags("", datadir.Kubeconfig(stopping.dataDir))
	must(t, err)
	tlsConfig, err := rest.TLSConfigFor(admin)
	must(t, err)
	upload, err = tls.Dial("tcp", strings.TrimPrefix(admin.Host, "https://"), tlsConfig)
	must(t, err)
	t.Cleanup(func() { _ = upload.Close() })

	body = `{"metadata":{"name":"late"}}`
	_, err = fmt.Fprintf(upload, "POST /api/v1/namespaces/default/configmaps HTTP/1.1\r\nHost: localhost\r\n"+
		"Content-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
	must(t, err)
	_, err = io.ReadFull(upload, make([]byte, len("HTTP/1.1 100 Continue\r\n\r\n")))
	must(t, err)

	must(t, stopping.Process.Signal(syscall.SIGTERM))
	eventually(t, "the server is unready", func() bool { return strings.Contains(get(admin, "/readyz"), "[-]shutdown failed") })
	expectAnswer(t, admin, "/api", http.StatusServiceUnavailable, "shutting down")
	return stopping, upload, body
}

func TestStopFinishesRequests(t *testing.T) {
	stopping, upload, body := stopDuringUpload(t)
	_, err := io.WriteString(upload, body)
	must(t, err)
	if answer, _ := io.ReadAll(upload); !strings.HasPrefix(string(answer), "HTTP/1.1 201 ") {
		t.Errorf("the request in progress got %q", answer)
	}
	if _, code := stopping.wait(); code != 0 {
		t.Errorf("exit code %d:\n%s", code, &stopping.stderr)
	}
}

func TestSecondSignalForces(t *testing.T) {
	stopping, _, _ := stopDuringUpload(t)
	must(t, stopping.Process.Signal(syscall.SIGINT))
	if _, code := stopping.wait(); code != 1 || !strings.Contains(stopping.stderr.String(), "second signal") {
		t.Errorf("exit code %d:\n%s", code, &stopping.stderr)
	}
	launch(t, stopping.dataDir, "serve").awaitReady(t)
}
