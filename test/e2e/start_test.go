package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestAFailedStartNamesItsCause(t *testing.T) {
	t.Parallel()
	running := harness.StartBulkhead(t, harness.Options{})
	busy := strings.TrimPrefix(running.URL, "https://")
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "settings.yaml")
		check(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	for name, test := range map[string]struct {
		args, want []string
	}{
		"unknown key":        {[]string{"--config", file("lissen: 127.0.0.1:0\n")}, []string{"settings.yaml", "lissen"}},
		"malformed file":     {[]string{"--config", file("chain: [recover\n")}, []string{"settings.yaml", "line"}},
		"absent file":        {[]string{"--config", "absent.yaml"}, []string{"absent.yaml"}},
		"bad value":          {[]string{"--set", "requestTimeout=soon"}, []string{"requestTimeout", "soon"}},
		"unguarded chain":    {[]string{"--set", "chain=[recover, request-info, authenticate]"}, []string{"chain", "authorize"}},
		"bad plugin setting": {[]string{"--set", "plugins.storage.config.endpointz=[]"}, []string{"storage", "endpointz"}},
		"missing plugin":     {[]string{"--set", "plugins.storage.use=storage-absent"}, []string{"bulkhead-storage-absent"}},
		"busy port":          {[]string{"--listen", busy}, []string{busy, "in use"}},
		"directory in use":   {[]string{"--data-dir", running.DataDir}, []string{running.DataDir, "in use", strconv.Itoa(running.PID())}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			args := append([]string{"serve", "--data-dir", filepath.Join(dir, "data"), "--listen", "127.0.0.1:0", "--set", "log.level=warn"}, test.args...)
			result, err := harness.Command{Program: "bulkhead", Args: args, Dir: dir}.Run()
			check(t, err)
			if result.ExitCode != 1 || result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 {
				t.Errorf("want exit 1 and one line on stderr, got %+v", result)
			}
			for _, want := range test.want {
				if !strings.Contains(result.Stderr, want) {
					t.Errorf("the message does not name %q: %s", want, result.Stderr)
				}
			}
		})
	}
	// The refused starts left the running server and its files alone.
	config, err := running.AdminConfig()
	check(t, err)
	client := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(namespace)
	_, err = client.Create(bounded(t), &corev1.ConfigMap{ObjectMeta: named("unharmed")}, metav1.CreateOptions{})
	check(t, err)
}

func TestFirstStartWritesTheKubeconfigBeforeItIsReady(t *testing.T) {
	t.Parallel()
	// A start on a known port, with no files, lets the probe run from before the process does.
	server := harness.StartBulkhead(t, harness.Options{})
	check(t, server.Stop())
	check(t, os.RemoveAll(server.DataDir))

	// The CA does not exist yet, and the probe sends no credentials.
	probe := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}, Timeout: timeout}
	defer probe.CloseIdleConnections()
	ctx, readyz, verdict := bounded(t), server.URL+"/readyz", make(chan error, 1)
	go func() {
		verdict <- wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) {
			if !answersOK(&probe, readyz) {
				return false, nil
			}
			file, err := os.Stat(server.Kubeconfig())
			if err == nil && file.Mode().Perm() != 0o600 {
				err = fmt.Errorf("admin.kubeconfig has mode %v", file.Mode())
			}
			return true, err
		})
	}()
	check(t, server.Start())
	check(t, <-verdict)

	config, err := server.AdminConfig()
	check(t, err)
	if len(config.CertData) == 0 || config.BearerToken != "" || config.Insecure {
		t.Error("admin.kubeconfig must verify the server and hold a client certificate")
	}
}

func answersOK(client *http.Client, url string) bool {
	response, err := client.Get(url)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func TestOnlyTheAPIListensOnTCP(t *testing.T) {
	t.Parallel()
	server := harness.StartBulkhead(t, harness.Options{})
	_, port, err := net.SplitHostPort(strings.TrimPrefix(server.URL, "https://"))
	check(t, err)
	if got := listeningPorts(t, server.PID()); !slices.Equal(got, []string{port}) {
		t.Errorf("the host listens on ports %v, want only %s", got, port)
	}
	if got := listeningPorts(t, storagePID(t, server)); len(got) != 0 {
		t.Errorf("the storage plugin listens on ports %v", got)
	}
}

// listeningPorts reads Linux's /proc.
func listeningPorts(t *testing.T, pid int) []string {
	const addressField, stateField, inodeField, listening = 1, 3, 9, "0A"
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	if err != nil || len(descriptors) == 0 {
		t.Fatalf("cannot list the open files of process %d: %v", pid, err)
	}
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		if target, err := os.Readlink(descriptor); err == nil {
			open[target] = true
		}
	}
	var ports []string
	for _, protocol := range []string{"tcp", "tcp6"} {
		table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, protocol))
		if !errors.Is(err, os.ErrNotExist) {
			check(t, err)
		}
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) > inodeField && fields[stateField] == listening && open["socket:["+fields[inodeField]+"]"] {
				_, hexadecimal, _ := strings.Cut(fields[addressField], ":")
				port, err := strconv.ParseUint(hexadecimal, 16, 16)
				check(t, err)
				ports = append(ports, strconv.FormatUint(port, 10))
			}
		}
	}
	return ports
}
