package e2e

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"golang.org/x/net/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/bulkhead-project/bulkhead/test/internal/extension"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const widgetsPath = "/apis/shop.example.com/v1/widgets"

// shop is a Bulkhead with an extension server behind it.
type shop struct {
	*harness.Bulkhead
	extension *extension.Server
}

// try runs kubectl, and reports whether stdout followed by stderr matches want.
func (s shop) try(t *testing.T, stdin, args, want string) (string, bool) {
	t.Helper()
	command := s.Kubectl(strings.Fields(args)...)
	command.Stdin = stdin
	result, err := command.Run()
	check(t, err)
	output := result.Stdout + result.Stderr
	return output, regexp.MustCompile(want).MatchString(output)
}

func (s shop) expect(t *testing.T, stdin, args, want string) {
	t.Helper()
	if output, ok := s.try(t, stdin, args, want); !ok {
		t.Fatalf("kubectl %s gave:\n%s\nwant a match for %s", args, output, want)
	}
}

func (s shop) get(t *testing.T, as harness.User, path string) (string, error) {
	body, err := s.Client(as).Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).DoRaw(bounded(t))
	return string(body), err
}

func (s shop) await(t *testing.T, path, text string) {
	t.Helper()
	eventually(t, path+" has "+text, func() bool {
		body, _ := s.get(t, harness.Admin, path)
		return strings.Contains(body, text)
	})
}

func (s shop) awaitCondition(t *testing.T, text string) {
	t.Helper()
	s.await(t, "/apis/apiregistration.k8s.io/v1/apiservices/v1.shop.example.com", text)
}

func (s shop) aggregatorPID(t *testing.T) int {
	t.Helper()
	var pid int
	eventually(t, "the aggregator runs", func() bool {
		pids, err := s.PluginPIDs()
		check(t, err)
		pid = pids["aggregator"]
		return pid > 0
	})
	return pid
}

// The extension server logs through klog, whose logger may not be set while tests run.
func init() { klog.SetLogger(logr.Discard()) }

func openShop(t *testing.T) shop {
	settings := filepath.Join(t.TempDir(), "config.yaml")
	check(t, os.WriteFile(settings, nil, 0o600))
	s := shop{Bulkhead: harness.StartBulkhead(t, harness.Options{Args: []string{"--config", settings}})}
	// The extension server is Carol, with only the two roles that such a server is meant to have.
	s.expect(t, `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: shop}, subjects: [{kind: User, name: carol}], roleRef: {kind: ClusterRole, name: "system:auth-delegator"}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: shop, namespace: kube-system}, subjects: [{kind: User, name: carol}], roleRef: {kind: Role, name: extension-apiserver-authentication-reader}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: shopper}, rules: [{apiGroups: [shop.example.com], resources: ["*"], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: shopper}, subjects: [{kind: Group, name: developers}], roleRef: {kind: ClusterRole, name: shopper}}
---
{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {type: ExternalName, externalName: localhost}}
`, "create --validate=false -f -", `service/shop created`)
	eventually(t, "Carol can read whom to trust", func() bool {
		_, err := s.get(t, harness.Carol, "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication")
		return err == nil
	})

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, s.WriteKubeconfig(kubeconfig, harness.Carol))
	var err error
	s.extension, err = extension.New("shop.default.svc", kubeconfig)
	check(t, err)
	check(t, s.extension.Start())
	t.Cleanup(func() { check(t, s.extension.Stop()) })

	s.expect(t, fmt.Sprintf(`---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.shop.example.com},
 spec: {group: shop.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10, caBundle: %q, service: {namespace: default, name: shop, port: %d}}}`,
		base64.StdEncoding.EncodeToString(s.extension.CA), s.extension.Port), "create -f -", `created`)
	s.awaitCondition(t, `"reason":"Passed"`)
	s.await(t, "/openapi/v3", "apis/shop.example.com/v1")
	return s
}

func widget(name string) string {
	return `{"apiVersion": "shop.example.com/v1", "kind": "Widget", "metadata": {"name": "` + name + `"}, "colour": "red"}`
}

func TestExtensionServer_Slow(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.expect(t, widget("first"), "create --validate=false --as=alice --as-group=developers -f -", `^widget.shop.example.com/first created\n$`)
	for _, part := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"kubectl get and explain", s.getAndExplain},
		{"kubectl watch", s.watch},
		{"identity", s.identity},
		{"upgrades", s.upgrades},
		{"the extension server stops and starts", s.stopAndStart},
		{"the aggregator is frozen, killed and replaced", s.loseAggregator},
		{"the host restarts", s.restartHost},
		{"the aggregator is disabled", s.disableAggregator},
	} {
		if !t.Run(part.name, part.run) {
			break
		}
	}
}

func (s shop) getAndExplain(t *testing.T) {
	s.expect(t, "", "get wg", `^NAME +CREATED AT\nfirst `)
	s.expect(t, "", "get widget first -o jsonpath={.colour}/{.maker}", `^red/alice$`)
	s.expect(t, "", "get widget absent", `widgets.shop.example.com "absent" not found`)
	s.expect(t, "", "explain widget.colour", `The paint on the widget`)
	s.expect(t, "", "explain widget.colour --output=plaintext-openapiv2", `The paint on the widget`)
}

func (s shop) watch(t *testing.T) {
	program, err := harness.Executable("tools/kubectl")
	check(t, err)
	command := exec.CommandContext(bounded(t), program, "get", "widgets", "--watch", "-o", "name")
	command.Env = s.Kubectl().Env
	output, err := command.StdoutPipe()
	check(t, err)
	check(t, command.Start())
	defer func() { _, _ = command.Process.Kill(), command.Wait() }()
	lines := bufio.NewScanner(output)
	see := func(name string) {
		for lines.Text() != "widget.shop.example.com/"+name {
			if !lines.Scan() {
				t.Fatalf("the watch ended before it showed %s", name)
			}
		}
	}
	see("first")
	s.expect(t, widget("second"), "create --validate=false -f -", `created`)
	see("second")
}

func (s shop) identity(t *testing.T) {
	whoami := func(config *rest.Config, want user.DefaultInfo) {
		t.Helper()
		body, err := discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().AbsPath(widgetsPath, "first", "whoami").
			SetHeader("X-Remote-User", "admin").SetHeader("X-Remote-Group", "system:masters").SetHeader("X-Remote-Extra-Claimed", "yes").
			DoRaw(bounded(t))
		check(t, err)
		var got user.DefaultInfo
		check(t, json.Unmarshal(body, &got))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("the extension server saw %+v, want %+v", got, want)
		}
	}
	groups := []string{"developers", user.AllAuthenticated}
	whoami(s.Config(harness.Alice), user.DefaultInfo{Name: "alice", UID: "alice-uid", Groups: groups, Extra: map[string][]string{}})
	config, extra := s.Config(harness.Admin), map[string][]string{"example.com/scope %": {"a", "b, c"}}
	config.Impersonate = rest.ImpersonationConfig{UserName: "zoë", UID: "7", Groups: groups, Extra: extra}
	whoami(config, user.DefaultInfo{Name: "zoë", UID: "7", Groups: groups, Extra: extra})

	if _, err := s.get(t, harness.Nobody, widgetsPath); !apierrors.IsForbidden(err) {
		t.Errorf("a user with no role got %v, want 403", err)
	}
}

func (s shop) upgrades(t *testing.T) {
	trust, err := rest.TLSConfigFor(s.Config(harness.Alice))
	check(t, err)
	credentials := http.Header{"Authorization": {"Bearer " + harness.Alice.Token()}}

	config, err := websocket.NewConfig(strings.Replace(s.URL, "https", "wss", 1)+widgetsPath+"?watch=true", s.URL)
	check(t, err)
	config.TlsConfig, config.Header = trust, credentials
	socket, err := config.DialContext(bounded(t))
	check(t, err)
	var event string
	check(t, errors.Join(websocket.Message.Receive(socket, &event), socket.Close()))
	if !strings.Contains(event, `"name":"first"`) {
		t.Errorf("the first message of a WebSocket watch is %s", event)
	}

	upgrader, err := spdy.NewRoundTripper(trust)
	check(t, err)
	request, err := http.NewRequestWithContext(bounded(t), http.MethodPost, s.URL+widgetsPath+"/first/exec", nil)
	check(t, err)
	request.Header = credentials
	response, err := upgrader.RoundTrip(request)
	check(t, err)
	connection, err := upgrader.NewConnection(response)
	check(t, err)
	defer func() { _ = connection.Close() }()
	stream, err := connection.CreateStream(http.Header{})
	check(t, err)
	sent := strings.Repeat("0123456789", 100_000)
	go func() {
		_, _ = io.Copy(stream, bufio.NewReader(strings.NewReader(sent)))
		_ = stream.Close()
	}()
	if echoed, err := io.ReadAll(stream); err != nil || string(echoed) != sent {
		t.Errorf("SPDY echoed %d of %d bytes: %v", len(echoed), len(sent), err)
	}
}

// staleVersions returns what aggregated discovery could not describe.
func (s shop) staleVersions(t *testing.T) int {
	_, _, failed, err := discovery.NewDiscoveryClientForConfigOrDie(s.Config(harness.Admin)).GroupsAndMaybeResources()
	check(t, err)
	return len(failed)
}

func (s shop) stopAndStart(t *testing.T) {
	check(t, s.extension.Stop())
	if body, err := s.get(t, harness.Admin, widgetsPath); !apierrors.IsServiceUnavailable(err) {
		t.Fatalf("with the server gone, a list gave %s, %v", body, err)
	}
	s.awaitCondition(t, `"reason":"FailedDiscoveryCheck","message":"failing or missing response from https://localhost:`)
	if body, _ := s.get(t, harness.Admin, widgetsPath); body != "service unavailable\n" {
		t.Errorf("an unavailable API answered %q", body)
	}
	eventually(t, "discovery marks the API as stale", func() bool { return s.staleVersions(t) == 1 })
	s.await(t, "/metrics", `aggregator_unavailable_apiservice{name="v1.shop.example.com",plugin="aggregator"} 1`)
	s.expect(t, "", "get namespace default -o name", `namespace/default`)

	check(t, s.extension.Start())
	s.awaitCondition(t, `"reason":"Passed"`)
	eventually(t, "discovery is current again", func() bool { return s.staleVersions(t) == 0 })
	s.expect(t, "", "get widgets -o name", `/first\n.*/second\n$`)
}

func (s shop) loseAggregator(t *testing.T) {
	pid := s.aggregatorPID(t)
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	defer func() {
		if t.Failed() {
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
	}()
	for path, want := range map[string]string{
		"/api/v1/namespaces/default": "Active", "/apis/apps/v1/deployments": "DeploymentList",
		"/apis": "shop.example.com", "/openapi/v3": "shop.example.com", "/apis/absent.example.com/v1": "404",
	} {
		if body, _ := s.get(t, harness.Admin, path); !strings.Contains(body, want) {
			t.Errorf("with the aggregator frozen, %s gave %s", path, body)
		}
	}
	if s.staleVersions(t) != 0 || s.aggregatorPID(t) != pid {
		t.Fatal("local answers did not come while the aggregator was still frozen")
	}

	// Requests for its routes wait for its next process.
	waiting := make(chan error, 1)
	go func() {
		_, err := s.get(t, harness.Admin, widgetsPath)
		waiting <- err
	}()
	kill(t, pid)
	check(t, <-waiting)

	pid = s.aggregatorPID(t)
	s.reloadWith(t, "plugins: {aggregator: {config: {probeInterval: 1m}}}")
	eventually(t, "the old process has gone", func() bool {
		_, err := s.get(t, harness.Admin, widgetsPath)
		check(t, err)
		return !harness.Alive(pid)
	})
}

func (s shop) reloadWith(t *testing.T, settings string) {
	t.Helper()
	check(t, os.WriteFile(s.Options.Args[1], []byte(settings), 0o600))
	if result, err := s.Run("reload"); err != nil || result.ExitCode != 0 {
		t.Fatalf("bulkhead reload gave %+v, %v", result, err)
	}
}

// restartHost shows that a start with nothing missing writes nothing, and serves the API once ready.
func (s shop) restartHost(t *testing.T) {
	written := func() string {
		services, err := s.get(t, harness.Admin, "/apis/apiregistration.k8s.io/v1/apiservices")
		check(t, err)
		trust, err := s.Client(harness.Admin).CoreV1().ConfigMaps("kube-system").Get(bounded(t), "extension-apiserver-authentication", metav1.GetOptions{})
		check(t, err)
		_, items, _ := strings.Cut(services, `"items"`)
		return items + trust.ResourceVersion
	}
	before := written()
	check(t, s.Stop())
	check(t, s.Start())
	_, err := s.get(t, harness.Admin, widgetsPath)
	check(t, err)
	eventually(t, "every hook has run", func() bool {
		result, err := s.Run("status", "-o", "json")
		return err == nil && regexp.MustCompile(`(?s)autoregistration",[^}]*"succeeded".*authentication-info-controller",[^}]*"succeeded"`).MatchString(result.Stdout)
	})
	if after := written(); after != before {
		t.Errorf("a restart changed\n%s\ninto\n%s", before, after)
	}
}

func (s shop) disableAggregator(t *testing.T) {
	s.reloadWith(t, "plugins: {aggregator: {enabled: false}}")
	if _, err := s.get(t, harness.Admin, widgetsPath); !apierrors.IsNotFound(err) {
		t.Errorf("with no aggregator, a list gave %v", err)
	}
	if groups, err := s.get(t, harness.Admin, "/apis"); err != nil || strings.Contains(groups, "shop.example.com") || !strings.Contains(groups, "apiregistration") {
		t.Errorf("with no aggregator, /apis gave %s, %v", groups, err)
	}
	s.reloadWith(t, "{}")
	s.await(t, widgetsPath, "second")
}
