package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// credentials are a kubeconfig and a token, as they were handed out at one time.
type credentials struct{ admin, robot *rest.Config }

func (m *movable) credentials() credentials {
	m.t.Helper()
	admin, err := m.AdminConfig()
	check(m.t, err)
	m.CA = admin.CAData
	accounts := m.Client(harness.Admin).CoreV1().ServiceAccounts(namespace)
	if _, err = accounts.Create(bounded(m.t), &corev1.ServiceAccount{ObjectMeta: named("robot")}, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		check(m.t, err)
	}
	answer, err := accounts.CreateToken(bounded(m.t), "robot", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(m.t, err)
	robot := rest.AnonymousClientConfig(admin)
	robot.BearerToken = answer.Status.Token
	return credentials{admin, robot}
}

// want expects a status for each of the two. With trustAnew, they get the server's present CAs.
func (c credentials) want(t *testing.T, server *movable, trustAnew bool, adminCode, robotCode int) {
	t.Helper()
	now, err := server.AdminConfig()
	check(t, err)
	for i, config := range []*rest.Config{c.admin, c.robot} {
		config = rest.CopyConfig(config)
		if config.Host, config.Proxy = server.URL, http.ProxyURL(nil); trustAnew { // A proxy means a new connection.
			config.CAData = now.CAData
		}
		if code, _, body := exchange(t, config, http.MethodGet, "/api"); code != []int{adminCode, robotCode}[i] {
			t.Errorf("the %s got %d: %s", []string{"kubeconfig", "token"}[i], code, body)
		}
	}
}

func (m *movable) keyFile() string { return filepath.Join(m.DataDir, "pki", "cluster.key") }

func (m *movable) wantSecret(secret *corev1.Secret) {
	m.t.Helper()
	admin, err := m.AdminConfig()
	check(m.t, err)
	code, _, body := exchange(m.t, admin, http.MethodGet, "/api/v1/namespaces/default/secrets/"+secret.Name)
	if code != http.StatusOK || !strings.Contains(body, base64.StdEncoding.EncodeToString(secret.Data["key"])) {
		m.t.Errorf("the Secret gave %d: %s", code, body)
	}
}

func contentOf(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

// command runs bulkhead on a data directory that no server of the test has.
func command(t *testing.T, dataDir, stdin string, exitCode int, args []string, want ...string) {
	t.Helper()
	result, err := harness.Command{Program: "bulkhead", Args: append(args, "--data-dir", dataDir), Dir: t.TempDir(), Stdin: stdin}.Run()
	if check(t, err); result.ExitCode != exitCode {
		t.Fatalf("bulkhead %s gave %+v", args, result)
	}
	wantContains(t, result.Stdout+result.Stderr, want...)
}

func serveDirectory(t *testing.T, dataDir, storage string) *movable {
	options := harness.Options{DataDir: dataDir, Set: []string{"plugins.storage=" + storage}}
	return &movable{Bulkhead: harness.StartBulkhead(t, options), t: t}
}

func TestABackupAndItsKeyBringAClusterBack(t *testing.T) {
	t.Parallel()
	m := startMovable(t, onMemory)
	handedOut, file := m.credentials(), filepath.Join(t.TempDir(), "nightly")
	m.run(0, []string{"storage", "backup", file}, file+".key", "keep the two apart")

	_, _, routed := exchange(t, handedOut.admin, http.MethodPost, "/bulkhead/v1/backup")
	visible := append(contentOf(t, file), routed...)
	for _, name := range []string{"cluster.key", "ca.key", "service-account.key"} {
		block, _ := pem.Decode(contentOf(t, filepath.Join(m.DataDir, "pki", name)))
		if bytes.Contains(visible, block.Bytes[:32]) || bytes.Contains(visible, base64.StdEncoding.AppendEncode(nil, block.Bytes[:30])) {
			t.Errorf("the backup reveals %s", name)
		}
	}

	// An earlier backup's key outlasts a rotation, and a backup that fails.
	check(t, os.Rename(file, file+".1"))
	m.run(0, []string{"keys", "rotate", "cluster"}, "every host now uses cluster key")
	m.run(0, []string{"storage", "backup", file})
	keys := contentOf(t, file+".key")
	check(t, m.Stop())
	if m.run(1, []string{"storage", "backup", file}); !bytes.Equal(keys, contentOf(t, file+".key")) {
		t.Error("a failed backup changed the key file")
	}
	check(t, os.Rename(file+".key", file+".1.key"))
	dataDir := filepath.Join(t.TempDir(), "data")
	command(t, dataDir, "", 0, []string{"storage", "restore", "--set", "plugins.storage=" + onSQLite, file + ".1"})
	restored := serveDirectory(t, dataDir, onSQLite)
	handedOut.want(t, restored, false, http.StatusOK, http.StatusOK)
	restored.wantSecret(m.secret)
}

func TestARestoreSaysWhatItCanSaveWithoutTheKey_Slow(t *testing.T) {
	t.Parallel()
	m, other := startMovable(t, onMemory), startMovable(t, onMemory)
	handedOut, folder := m.credentials(), t.TempDir()
	file, key := filepath.Join(folder, "nightly"), filepath.Join(folder, "apart")
	streamed, err := m.Run("storage", "backup", "-", "--key-file", key)
	check(t, err)
	wantContains(t, streamed.Stderr, "wrote standard output", key)
	check(t, os.WriteFile(file, []byte(streamed.Stdout), 0o600))

	dataDir := filepath.Join(folder, "data")
	restore := func(args ...string) []string {
		return append([]string{"storage", "restore", "--set", "plugins.storage=" + onSQLite}, args...)
	}
	command(t, dataDir, "", 1, restore(file), file+".key is missing", "--without-key restores all else", "gives up 1 sealed Secret")
	command(t, dataDir, "", 1, restore(file, "--key-file", other.keyFile()), other.keyFile()+" holds ")
	command(t, dataDir, "", 1, restore(file, "--key-file", file), "is no Bulkhead cluster key")
	command(t, dataDir, streamed.Stdout[:len(streamed.Stdout)/2], 1, restore("-", "--key-file", key), "truncated")
	if _, err := os.Stat(dataDir); err == nil {
		t.Error("a refused restore made the data directory")
	}
	command(t, dataDir, streamed.Stdout, 0, restore("-", "--key-file", key))
	whole := serveDirectory(t, dataDir, onSQLite)
	handedOut.want(t, whole, false, http.StatusOK, http.StatusOK)
	whole.wantSecret(m.secret)

	dataDir = filepath.Join(folder, "salvaged")
	command(t, dataDir, "", 0, restore(file, "--without-key"), "given up: 1 sealed Secret")
	salvaged := serveDirectory(t, dataDir, onSQLite)
	handedOut.want(t, salvaged, true, http.StatusUnauthorized, http.StatusUnauthorized)
	salvaged.wantAllButSecrets()
}

func (m *movable) wantAllButSecrets() {
	m.t.Helper()
	admin, err := m.AdminConfig()
	check(m.t, err)
	m.CA, m.secret = admin.CAData, nil
	core := m.Client(harness.Admin).CoreV1()
	_, err = core.Events(namespace).Get(bounded(m.t), "moved", metav1.GetOptions{})
	check(m.t, err)
	if list, err := core.Secrets("").List(bounded(m.t), metav1.ListOptions{}); err != nil || len(list.Items) > 0 {
		m.t.Errorf("the Secrets are %v, %v", list, err)
	}
	m.writeSecret("anew")
}

func TestEveryCommandRefusesAMissingOrWrongKey_Slow(t *testing.T) {
	t.Parallel()
	m, other := startMovable(t, onSQLite), startMovable(t, onMemory)
	handedOut, folder := m.credentials(), t.TempDir()
	check(t, m.Stop())
	state := func() string {
		return strings.SplitN(m.run(0, []string{"storage", "backup", filepath.Join(folder, "state")}), "\n", 2)[0]
	}
	before, key := state(), contentOf(t, m.keyFile())
	for want, spoil := range map[string]func() error{
		" is missing": func() error { return os.Remove(m.keyFile()) },
		" holds ":     func() error { return os.WriteFile(m.keyFile(), contentOf(t, other.keyFile()), 0o600) },
	} {
		check(t, spoil())
		for _, args := range [][]string{
			{"serve"}, {"storage", "backup", filepath.Join(folder, "refused")}, {"storage", "bump-revision"},
			{"storage", "compact"}, m.migration(onEmbedded),
		} {
			m.run(1, args, "wrong or missing cluster key", m.keyFile()+want)
		}
		check(t, os.WriteFile(m.keyFile(), key, 0o600))
	}
	if after := state(); after != before || !slices.Equal(baseNames(t, folder+"/*"), []string{"state", "state.key"}) {
		t.Errorf("the store went from %q to %q, beside %s", before, after, baseNames(t, folder+"/*"))
	}

	check(t, os.Remove(m.keyFile()))
	m.run(1, []string{"config", "check"}, m.keyFile()+" is missing")
	m.run(0, []string{"storage", "adopt"})
	check(t, m.Start())
	handedOut.want(t, m, false, http.StatusOK, http.StatusOK)
	m.wantSecret(m.secret)

	check(t, m.Stop())
	check(t, os.RemoveAll(filepath.Dir(m.keyFile())))
	m.run(1, []string{"storage", "adopt"}, m.keyFile()+" is missing", "DELETES 1 sealed Secret")
	m.run(0, []string{"storage", "adopt", "--without-key"}, "given up")
	check(t, m.Start())
	m.wantAllButSecrets()
}

func TestEveryKeyRotatesOnAllHosts_Slow(t *testing.T) {
	t.Parallel()
	etcd := harness.StartEtcd(t)
	first := startMovable(t, onExternal(etcd))
	old := first.credentials()

	dataDir := filepath.Join(t.TempDir(), "data")
	command(t, dataDir, "", 1, []string{"serve", "--listen", "127.0.0.1:0", "--set", "plugins.storage=" + onExternal(etcd)}, "pki/cluster.key is missing")
	command(t, dataDir, "", 1, []string{"storage", "adopt", "--without-key", "--set", "plugins.storage=" + onExternal(etcd)}, "a host is serving")
	check(t, os.WriteFile(filepath.Join(dataDir, "pki", "cluster.key"), contentOf(t, first.keyFile()), 0o600))
	second := serveDirectory(t, dataDir, onExternal(etcd))
	hosts := []*movable{first, second}
	old.want(t, second, false, http.StatusOK, http.StatusOK)
	second.wantSecret(first.secret)

	// The watch has a certificate of the old CA, and lasts through the rotations.
	client, err := rest.HTTPClientFor(old.admin)
	check(t, err)
	request, err := http.NewRequestWithContext(bounded(t), http.MethodGet, second.URL+"/api/v1/namespaces/default/configmaps?watch=true", nil)
	check(t, err)
	watch, err := client.Do(request)
	check(t, err)
	defer func() { _ = watch.Body.Close() }()

	first.run(0, []string{"keys", "rotate", "all"}, "uses cluster key", "uses ca key", "uses service-account key", "uses sealing key", "resealed ")
	if listed := second.run(0, []string{"keys", "list"}); strings.Count(listed, "current") != 4 || strings.Count(listed, "earlier") != 4 || strings.Count(listed, "up to date") != 2 {
		t.Errorf("the list is\n%s", listed)
	}
	fresh := second.credentials()
	_, err = second.Client(harness.Admin).CoreV1().ConfigMaps(namespace).Create(bounded(t), &corev1.ConfigMap{ObjectMeta: named("later")}, metav1.CreateOptions{})
	check(t, err)
	_, err = io.ReadFull(watch.Body, make([]byte, 1))
	check(t, err)
	for _, host := range hosts {
		old.want(t, host, false, http.StatusOK, http.StatusOK)
		fresh.want(t, host, false, http.StatusOK, http.StatusOK)
		host.wantSecret(first.secret)
	}

	second.run(0, []string{"keys", "retire", "service-account"})
	old.want(t, first, false, http.StatusOK, http.StatusUnauthorized)
	second.run(0, []string{"keys", "retire", "ca"})
	check(t, first.Stop())
	check(t, first.Start())
	for _, host := range hosts {
		old.want(t, host, true, http.StatusUnauthorized, http.StatusUnauthorized)
		fresh.want(t, host, false, http.StatusOK, http.StatusOK)
	}
}

func TestARestoreRevivesNoRetiredKey_Slow(t *testing.T) {
	t.Parallel()
	m := startMovable(t, onSQLite)
	old, file := m.credentials(), filepath.Join(t.TempDir(), "nightly")
	m.run(0, []string{"storage", "backup", file})
	check(t, os.Remove(file+".key"))
	m.run(0, []string{"keys", "rotate", "all"})
	m.run(0, []string{"keys", "retire", "ca"})
	m.run(0, []string{"keys", "retire", "service-account"})
	fresh := m.credentials()
	check(t, m.Stop())
	m.use(onEmbedded)
	m.run(0, []string{"storage", "restore", file})
	check(t, m.Start())
	old.want(t, m, true, http.StatusUnauthorized, http.StatusUnauthorized)
	fresh.want(t, m, false, http.StatusOK, http.StatusOK)
	m.wantSecret(m.secret)
}
