package builtin

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/kubernetes/pkg/apis/core"
	kubeletclient "k8s.io/kubernetes/pkg/kubelet/client"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/connect"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// redirected returns a transport whose every connection goes to a server on loopback. That server
// answers with the transport's name, the address that was asked for, and the request.
func redirected(t *testing.T, name string) http.RoundTripper {
	transport := connect.NewTransport(func(ctx context.Context, network, address string) (net.Conn, error) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Upgrade") != "" {
				connection, buffered, _ := http.NewResponseController(w).Hijack()
				defer func() { _ = connection.Close() }()
				_, _ = fmt.Fprint(connection,
					"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
				line, _ := buffered.ReadString('\n')
				_, _ = fmt.Fprint(connection, address, " ", r.URL.Path, " ", line)
				return
			}
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Content-Type", r.Header.Get("Accept"))
			_, _ = fmt.Fprintf(w, "%s %s %s %s %s", name, address, r.Method, r.URL.RequestURI(), body)
		}))
		t.Cleanup(server.Close)
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	})
	transport.Proxy = nil
	return transport
}

type oneKubelet struct{ transport http.RoundTripper }

func (k oneKubelet) GetConnectionInfo(context.Context, types.NodeName) (*kubeletclient.ConnectionInfo, error) {
	return &kubeletclient.ConnectionInfo{
		Scheme: "http", Hostname: "192.0.2.9", Port: "10250", Transport: k.transport,
	}, nil
}

func slice(t *testing.T, service, endpoints string) runtime.Object {
	var slice discoveryv1.EndpointSlice
	text := fmt.Sprintf(`{metadata: {name: %s, namespace: a, labels: {kubernetes.io/service-name: %[1]s}},
		ports: [{name: http, port: 8081}], endpoints: [%s]}`, service, endpoints)
	if err := yaml.UnmarshalStrict([]byte(text), &slice); err != nil {
		t.Fatal(err)
	}
	return &slice
}

// serveProxies returns the URL of an API that has a pod, and Services that claim to lead to it.
func serveProxies(t *testing.T) string {
	allow := authorizerfactory.NewAlwaysAllowAuthorizer()
	served, err := Build(Dependencies{
		Store:      store.New(store.Options{Backend: memory.New(), Prefix: "/registry", Logger: hclog.NewNullLogger()}),
		Authorizer: allow, Kubelets: oneKubelet{redirected(t, "certified")}, ProxyTransport: redirected(t, "plain"),
		Client: fake.NewSimpleClientset(
			slice(t, "web", `{addresses: [192.0.2.2]}, {addresses: [192.0.2.1], targetRef: {namespace: a, name: web}}`),
			slice(t, "unready",
				`{addresses: [192.0.2.1], targetRef: {namespace: a, name: web}, conditions: {ready: false}}`),
			slice(t, "forged", `{addresses: [192.0.2.2], targetRef: {namespace: a, name: web}}`),
			slice(t, "foreign", `{addresses: [192.0.2.1], targetRef: {namespace: b, name: web}}`),
			slice(t, "gone", `{addresses: [192.0.2.1], targetRef: {namespace: a, name: gone}}`),
		),
	})
	if err != nil {
		t.Fatal(err)
	}
	web := metav1.ObjectMeta{Namespace: "a", Name: "web"}
	for plural, object := range map[string]runtime.Object{
		"services": &core.Service{
			ObjectMeta: web, Spec: core.ServiceSpec{Ports: []core.ServicePort{{Name: "http", Port: 80}}},
		},
		"pods": &core.Pod{
			ObjectMeta: web,
			Spec: core.PodSpec{Containers: []core.Container{{Ports: []core.ContainerPort{{
				ContainerPort: 8080,
			}}}}},
			Status: core.PodStatus{PodIPs: []core.PodIP{{IP: "192.0.2.1"}}},
		},
	} {
		collection := served.Find(metav1.Unversioned.WithResource(plural), "").Stored.Collection()
		_, err := collection.Write(t.Context(), store.Target{Namespace: "a", Name: "web"},
			func(context.Context, runtime.Object) (store.Change, error) {
				return store.Change{Object: object}, nil
			})
		if err != nil {
			t.Fatal(err)
		}
	}
	handlers := verbs.New(verbs.Options{
		Admission: admission.NewChainHandler(), Authorizer: allow, Logger: hclog.NewNullLogger(),
	})
	resolver := &request.RequestInfoFactory{
		APIPrefixes: sets.NewString("api"), GrouplessAPIPrefixes: sets.NewString("api"),
	}
	server := httptest.NewServer(filters.WithRequestInfo(handlers.Handler(served, http.NotFoundHandler()), resolver))
	t.Cleanup(server.Close)
	return server.URL + "/api/v1/"
}

func exchange(t *testing.T, method, url, body string, header http.Header) *http.Response {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	r.Header = header
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func TestProxies(t *testing.T) {
	api := serveProxies(t)
	const pods, services = "namespaces/a/pods/", "namespaces/a/services/"
	for _, c := range []struct {
		method, path, body string
		code               int
		want               string
	}{
		{"GET", pods + "web/proxy/a/b?c=d&watch=true", "", 200, "plain 192.0.2.1:8080 GET /a/b?c=d&watch=true "},
		{"POST", pods + "web:9/proxy/a/", "sent", 200, "plain 192.0.2.1:9 POST /a/ sent"},
		{"PUT", pods + "http:web:9/proxy/a", "sent", 200, "plain 192.0.2.1:9 PUT /a sent"},
		{"PATCH", pods + "web/proxy/", "sent", 200, "plain 192.0.2.1:8080 PATCH / sent"},
		{"DELETE", pods + "web/proxy/a", "", 200, "plain 192.0.2.1:8080 DELETE /a "},
		{"OPTIONS", pods + "web/proxy/a", "", 200, "plain 192.0.2.1:8080 OPTIONS /a "},
		{"HEAD", pods + "web/proxy/a", "", 200, ""},
		{"GET", pods + "web/proxy", "", 301, ""},
		{"POST", pods + "web/proxy/", `<a href="/b">`, 200, `<a href="/api/v1/namespaces/a/pods/web/proxy/b">`},

		{"GET", services + "web:http/proxy/a", "", 200, "plain 192.0.2.1:8081 GET /a "},
		{"POST", services + "web:80/proxy/a", "sent", 200, "plain 192.0.2.1:8081 POST /a sent"},
		{"GET", services + "web:other/proxy/", "", 503, "no endpoints available"},
		{"GET", services + "unready:http/proxy/", "", 503, "no endpoints available"},
		{"GET", services + "forged:http/proxy/", "", 503, "no endpoints available"},
		{"GET", services + "foreign:http/proxy/", "", 503, "no endpoints available"},
		{"GET", services + "gone:http/proxy/", "", 503, "no endpoints available"},

		{"GET", "nodes/one/proxy/stats", "", 200, "certified 192.0.2.9:10250 GET /stats "},
		{"GET", "nodes/one:9100/proxy/metrics", "", 200, "plain 192.0.2.9:9100 GET /metrics "},
	} {
		response := exchange(t, c.method, api+c.path, c.body, http.Header{"Accept": {"text/html"}})
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err != nil || response.StatusCode != c.code || !strings.Contains(string(body), c.want) {
			t.Errorf("%s %s: %s %q, want %d %q (%v)", c.method, c.path, response.Status, body, c.code, c.want, err)
		}
	}
}

func TestProxiesUpgrade(t *testing.T) {
	api := serveProxies(t)
	for path, address := range map[string]string{
		"namespaces/a/pods/web": "192.0.2.1:8080", "namespaces/a/services/web:http": "192.0.2.1:8081",
		"nodes/one": "192.0.2.9:10250",
	} {
		response := exchange(t, "GET", api+path+"/proxy/socket", "", http.Header{
			"Connection": {"Upgrade"}, "Upgrade": {"echo"},
		})
		if socket, upgraded := response.Body.(io.Writer); upgraded {
			_, _ = io.WriteString(socket, "hello\n")
		}
		got, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if want := address + " /socket hello\n"; err != nil || string(got) != want {
			t.Errorf("%s: %s %q, want %q (%v)", path, response.Status, got, want, err)
		}
	}
}
