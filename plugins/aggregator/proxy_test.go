package main

import (
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/delegate/delegatetest"
)

const thing = "/apis/shop.example.com/v1/things/one"

func TestConformance(t *testing.T) {
	delegatetest.Run(t, func(t *testing.T) delegatetest.Subject {
		r := newRig(t, http.NotFound)
		r.openShop()
		r.start(config.ClusterIP)
		r.await(shopService, "Passed")
		return delegatetest.Subject{
			Delegate: r.Service, API: shopAPI, Resource: "widgets", Withdraw: func() { r.remove(shopService) },
		}
	})
}

func TestServicesAreResolved(t *testing.T) {
	const ordinary = `"clusterIP": "10.96.0.9", "ipFamilies": ["IPv6", "IPv4"],
		"ports": [{"name": "other", "port": 80}, {"name": "https", "port": 443}]`
	for name, c := range map[string]struct{ routing, spec, dialed, condition string }{
		"cluster IP": {config.ClusterIP, `"type": "ClusterIP", ` + ordinary, "10.96.0.9:443", "Passed"},
		"node port":  {config.ClusterIP, `"type": "NodePort", ` + ordinary, "10.96.0.9:443", "Passed"},
		"endpoint":   {config.Endpoints, `"type": "ClusterIP", ` + ordinary, "[fd00::2]:8443", "Passed"},
		"external name": {config.ClusterIP, `"type": "ExternalName", "externalName": "shop.example.com"`,
			"shop.example.com:443", "Passed"},
		"external name, endpoints": {config.Endpoints, `"type": "ExternalName", "externalName": "shop.example.com"`,
			"shop.example.com:443", "Passed"},
		"headless": {config.ClusterIP,
			`"type": "ClusterIP", "clusterIP": "None", "ports": [{"name": "https", "port": 443}]`,
			"", "cannot route to service with ClusterIP"},
		"no such port": {config.ClusterIP, `"type": "LoadBalancer", "clusterIP": "10.96.0.9"`,
			"", "no service port 443 found"},
		"no such endpoint port": {config.ClusterIP,
			`"type": "ClusterIP", "clusterIP": "10.96.0.9", "ports": [{"name": "x", "port": 443}]`,
			"", "MissingEndpoints"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(http.ResponseWriter, *http.Request) {})
			r.put(services, `{"metadata": {"name": "shop"}, "spec": {`+c.spec+`}}`)
			r.put(endpointSlices, `{"metadata": {"name": "four"}, "addressType": "IPv4",
				"ports": [{"name": "https", "port": 8443}], "endpoints": [{"addresses": ["10.1.0.1"]}]}`)
			r.put(endpointSlices, `{"metadata": {"name": "six"}, "addressType": "IPv6",
				"ports": [{"name": "other", "port": 8080}, {"name": "https", "port": 8443}],
				"endpoints": [{"addresses": ["fd00::1"], "conditions": {"ready": false}}, {"addresses": ["fd00::2"]}]}`)
			r.register("shop", r.trusted())
			r.start(c.routing)
			r.await(shopService, c.condition)
			code := r.send(httptest.NewRequest(http.MethodGet, thing, nil)).Code
			if got := strings.Join(r.addresses(), " "); got != c.dialed || (code == http.StatusOK) != (c.dialed != "") {
				t.Errorf("dialled %q and answered %d, want %q", got, code, c.dialed)
			}
		})
	}
}

func TestTheServerIsVerified(t *testing.T) {
	r, stranger := newRig(t, func(http.ResponseWriter, *http.Request) {}), newRig(t, nil)
	r.openShop()
	r.put(services, `{"metadata": {"name": "other"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}`)
	r.start(config.ClusterIP)
	for _, c := range []struct{ service, trust, condition string }{
		{"shop", r.trusted(), "Passed"},
		{"other", r.trusted(), "not other.ns.svc"},
		{"shop", stranger.trusted(), "unknown authority"},
		{"shop", `"caBundle": "eA=="`, "holds no PEM certificate"},
		{"other", `"insecureSkipTLSVerify": true`, "Passed"},
		{"shop", `"caBundle": ""`, "FailedDiscoveryCheck"},
	} {
		r.register(c.service, c.trust)
		r.await(shopService, c.condition)
		code := r.send(httptest.NewRequest(http.MethodGet, thing, nil)).Code
		if (code == http.StatusOK) != (c.condition == "Passed") {
			t.Errorf("with %s, a request gave %d", c.condition, code)
		}
	}
}

func TestOnlyTheUserIsNamed(t *testing.T) {
	seen := make(chan *http.Request, 1)
	r := newRig(t, func(_ http.ResponseWriter, request *http.Request) { seen <- request })
	r.openShop()
	r.start(config.ClusterIP)
	r.introduce(delegate.Host{})()
	r.await(shopService, "Passed")

	user := delegate.User{
		Name: "alice", UID: "1", Groups: []string{"a", "b"}, Extra: map[string][]string{"example.com/%": {"x", "y"}},
	}
	request := httptest.NewRequestWithContext(delegate.WithUser(t.Context(), user), http.MethodGet, thing+"?a=b", nil)
	for _, name := range strings.Fields(`Authorization X-Remote-User X-Remote-Uid X-Remote-Group X-Remote-Extra-Scope
		Impersonate-User Impersonate-Group Impersonate-Uid Impersonate-Extra-Scope Kept`) {
		request.Header.Set(name, "theirs")
	}
	request.Header.Set("Connection", "X-Remote-User, X-Remote-Group")
	request.Header.Set("Sec-Websocket-Protocol", "base64url.bearer.authorization.k8s.io.c2VjcmV0, v5.channel.k8s.io")
	request.Header.Set("X-Forwarded-For", "127.0.0.1")
	r.send(request)

	got, want := <-seen, http.Header{
		"X-Remote-User": {"alice"}, "X-Remote-Uid": {"1"}, "X-Remote-Group": {"a", "b"},
		"X-Remote-Extra-Example.com%2f%25": {"x", "y"},
		"Kept":                             {"theirs"}, "Sec-Websocket-Protocol": {"v5.channel.k8s.io"},
		"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {"localhost:443"},
		"X-Forwarded-Proto": {"https"}, "X-Forwarded-Uri": {thing},
	}
	if !reflect.DeepEqual(got.Header, want) || got.RequestURI != thing+"?a=b" {
		t.Errorf("the server got %s with\n%v, want\n%v", got.RequestURI, got.Header, want)
	}
	client, trust := got.TLS.PeerCertificates[0], r.published()
	_, err := client.Verify(x509.VerifyOptions{
		Roots:     poolOf(trust["requestheader-client-ca-file"]),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil || trust["requestheader-allowed-names"] != `["`+client.Subject.CommonName+`"]` {
		t.Errorf("the ConfigMap %v does not admit %s: %v", trust, client.Subject, err)
	}
}

func TestRedirectsAreRefused(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		http.Redirect(w, request, "/apis/shop.example.com/v1", http.StatusFound)
	})
	r.openShop()
	r.start(config.ClusterIP)
	r.await(shopService, "Passed")
	got := r.send(httptest.NewRequest(http.MethodGet, thing, nil))
	if got.Code != http.StatusBadGateway || got.Header().Get("Location") != "" {
		t.Errorf("got %d with %v", got.Code, got.Header())
	}
}

func TestAHangingAPIHoldsUpNoOther(t *testing.T) {
	hanging := make(chan struct{}, 100)
	r := newRig(t, func(_ http.ResponseWriter, request *http.Request) {
		hanging <- struct{}{}
		<-request.Context().Done()
	})
	r.put(services, `{"metadata": {"name": "shop"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}`)
	r.put("/apis/apiregistration.k8s.io/v1/apiservices", `{"metadata": {"name": "v1.slow"},
		"spec": {"group": "slow", "version": "v1",
		"service": {"namespace": "ns", "name": "shop", "port": 443}, `+r.trusted()+`}}`)
	r.start(config.ClusterIP)
	<-hanging
	r.openShop()
	r.await(shopService, "Passed")
	got := r.send(httptest.NewRequest(http.MethodGet, "/apis/slow/v1/things", nil))
	if got.Body.String() != "service unavailable\n" {
		t.Errorf("got %d %s", got.Code, got.Body)
	}
	if slow := r.get("/apis/apiregistration.k8s.io/v1/apiservices/v1.slow"); strings.Contains(slow, "conditions") {
		t.Errorf("the probe that hangs ended first: %s", slow)
	}

	const resources = `[{"resource":"widgets","responseKind":{"group":"","version":"","kind":"Widget"},` +
		`"scope":"Cluster","singularResource":"widget","verbs":["list"],"shortNames":["wg"],` +
		`"subresources":[{"subresource":"scale",` +
		`"responseKind":{"group":"autoscaling","version":"v1","kind":"Scale"},"verbs":["get"]}]}]`
	want := []delegate.Route{
		{API: shopAPI, Resources: []byte(resources), OpenAPIV2: []byte(`{"swagger": "2.0"}`)},
		{API: delegate.API{Group: "slow", Version: "v1"}, Stale: true},
	}
	eventually(t, "one API is described and the other is stale", func() bool {
		routes, _ := r.Service.(*aggregator).routes()
		slices.SortFunc(routes, func(a, b delegate.Route) int { return strings.Compare(a.Group, b.Group) })
		return reflect.DeepEqual(routes, want)
	})
}
