package chain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
)

const pods = "/api/v1/namespaces/default/pods"

// testOptions takes the Authorization header for the user's name. admin may do anything, and
// reader may list.
func testOptions() Options {
	return Options{
		Names: Default(),
		Authenticator: authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
			name := r.Header.Get("Authorization")
			switch name {
			case "expired":
				return nil, false, errors.New("expired")
			case "bound":
				return nil, false, identity.ErrUnverifiable
			}
			return &authenticator.Response{User: &user.DefaultInfo{Name: name}}, name != "", nil
		}),
		Authorizer: authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
			switch name := a.GetUser().GetName(); {
			case name == "admin", name == "reader" && a.GetVerb() == "list":
				return authorizer.DecisionAllow, "", nil
			case name == "banned":
				return authorizer.DecisionDeny, "on leave", nil
			case name == "unlucky":
				return authorizer.DecisionNoOpinion, "", errors.New("no answer")
			}
			return authorizer.DecisionNoOpinion, "", nil
		}),
		Drain:          NewDrain(),
		RequestTimeout: time.Minute,
		AllowedOrigins: []string{`^https://console\.example$`},
		Logger:         hclog.NewNullLogger(),
	}
}

func build(t *testing.T, options Options, next http.HandlerFunc) http.Handler {
	t.Helper()
	handler, err := New(options, next)
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

func sayUser(w http.ResponseWriter, r *http.Request) {
	who, _ := request.UserFrom(r.Context())
	_, _ = io.WriteString(w, who.GetName())
}

func call(handler http.Handler, who, method, target string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, nil)
	r.Header.Set("Authorization", who)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

// summary is the code, and then a Status's reason and message, or any other body as it is.
func summary(code int, body []byte) string {
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" && status.APIVersion == "v1" {
		return fmt.Sprintf("%d %s: %s", code, status.Reason, status.Message)
	}
	return strings.TrimSpace(fmt.Sprintf("%d %s", code, body))
}

func expect(t *testing.T, w *httptest.ResponseRecorder, want string) {
	t.Helper()
	if got := summary(w.Code, w.Body.Bytes()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

type results []string

func (r *results) Authenticated(result string, _ time.Duration) { *r = append(*r, result) }
func (r *results) Authorized(result string, _ time.Duration)    { *r = append(*r, result) }

func TestAnswers(t *testing.T) {
	for _, c := range []struct{ who, target, want, observed string }{
		{"admin", pods, "200 admin", "success allowed"},
		{"", pods, "401 Unauthorized: Unauthorized", "failure"},
		{"expired", pods, "401 Unauthorized: Unauthorized", "error"},
		{"bound", pods, "503 ServiceUnavailable: " + identity.ErrUnverifiable.Error(), "error"},
		{"eve", pods + "/web/status", `403 Forbidden: pods "web" is forbidden: User "eve" cannot get resource "pods/status" in API group "" in the namespace "default"`, "success no-opinion"},
		{"banned", "/apis/apps/v1/deployments", `403 Forbidden: deployments.apps is forbidden: User "banned" cannot list resource "deployments" in API group "apps" at the cluster scope: on leave`, "success denied"},
		{"eve", "/%3Cb%3E", `403 Forbidden: forbidden: User "eve" cannot get path "/&lt;b&gt;"`, "success no-opinion"},
		{"unlucky", "/x", `500 Internal Server Error: "/x": no answer`, "success error"},
		{"admin", pods + "?timeout=soon", `400 BadRequest: invalid timeout specified in the request URL - time: invalid duration "soon"`, ""},
		{"admin", "/api/v1/watch", `500 Internal Server Error: "/api/v1/watch": failed to create RequestInfo: unable to determine kind and namespace from url, /api/v1/watch`, ""},
	} {
		options, observed := testOptions(), &results{}
		options.Observer = observed
		w := call(build(t, options, sayUser), c.who, "GET", c.target)
		expect(t, w, c.want)
		if got := strings.Join(*observed, " "); got != c.observed {
			t.Errorf("%s: observed %q, want %q", c.want, got, c.observed)
		}
		if w.Header().Get("Cache-Control") != "no-cache, private" || len(w.Header().Get("Audit-Id")) != 36 {
			t.Errorf("%s: headers are %v", c.want, w.Header())
		}
	}
}

func TestWhatTheDelegateSees(t *testing.T) {
	w := call(build(t, testOptions(), func(w http.ResponseWriter, r *http.Request) {
		warning.AddWarning(r.Context(), "", "mind the gap")
		id, _ := audit.AuditIDFrom(r.Context())
		_, flushes := w.(http.Flusher)
		_, _ = fmt.Fprint(w, id, " ", infoOf(r).Verb, " ", r.Header, " ", flushes)
	}), "admin", "POST", pods, "Audit-Id", "mine", "X-Remote-User", "root", "X-Remote-Extra-Scope", "all")
	expect(t, w, "200 mine create map[Audit-Id:[mine]] true")
	if got := w.Header().Get("Warning") + " " + w.Header().Get("Audit-Id"); got != `299 - "mind the gap" mine` {
		t.Errorf("headers are %s", got)
	}
}

func TestImpersonation(t *testing.T) {
	const asUser, asGroup = "Impersonate-User", "Impersonate-Group"
	handler := build(t, testOptions(), sayUser)
	expect(t, call(handler, "admin", "GET", pods, asUser, "reader"), "200 reader")
	expect(t, call(handler, "admin", "POST", pods, asUser, "reader"),
		`403 Forbidden: pods is forbidden: User "reader" cannot create resource "pods" in API group "" in the namespace "default"`)
	expect(t, call(handler, "reader", "GET", pods, asUser, "admin"),
		`403 Forbidden: pods is forbidden: User "reader" cannot impersonate-on:user-info:list resource "pods" in API group "" in the namespace "default"`)
	const reserved = ` is forbidden: users and groups that start with "system:bulkhead:" can't be impersonated`
	expect(t, call(handler, "admin", "GET", pods, asUser, identity.Host().GetName()), `403 Forbidden: users "system:bulkhead:host"`+reserved)
	expect(t, call(handler, "admin", "GET", pods, asUser, "reader", asGroup, "a", asGroup, identity.Group), `403 Forbidden: users "reader"`+reserved)

	options := testOptions()
	options.Names = []string{"request-info", "authenticate", "authorize"}
	expect(t, call(build(t, options, sayUser), "admin", "DELETE", pods, asUser, "reader"),
		`400 BadRequest: impersonation is off: the server's chain does not list "impersonate"`)
}

func TestEveryAcceptedOrderFailsClosed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	accepted := 0
	for range 20000 {
		options := testOptions()
		names := options.Names
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		options.Names = names[random.IntN(4):]
		if Validate(options.Names) != nil {
			continue
		}
		accepted++
		handler := build(t, options, sayUser)
		got := []int{
			call(handler, "admin", "POST", pods).Code,
			call(handler, "", "POST", pods).Code,
			call(handler, "reader", "POST", pods).Code,
			call(handler, "reader", "POST", pods, "Impersonate-User", "admin").Code / 100,
			call(handler, "admin", "POST", pods, "Impersonate-User", "reader").Code / 100,
		}
		if want := []int{200, 401, 403, 4, 4}; !slices.Equal(got, want) {
			t.Fatalf("%v: got %v, want %v", options.Names, got, want)
		}
	}
	if accepted < 100 {
		t.Errorf("only %d orders were tried", accepted)
	}
}

func TestExtraStageRunsWhereItIsListed(t *testing.T) {
	options := testOptions()
	options.Names = []string{"request-info", "authenticate", "limit", "authorize"}
	options.Extra = map[string]Stage{"limit": func(http.Handler) http.Handler { return http.HandlerFunc(sayUser) }}
	handler := build(t, options, nil)
	expect(t, call(handler, "eve", "GET", pods), "200 eve")
	expect(t, call(handler, "", "GET", pods), "401 Unauthorized: Unauthorized")
}

func TestCORS(t *testing.T) {
	handler := build(t, testOptions(), sayUser)
	for _, c := range []struct {
		method, origin string
		code           int
		allowed        string
	}{
		{"OPTIONS", "https://console.example", 204, "https://console.example"},
		{"GET", "https://console.example", 401, "https://console.example"},
		{"OPTIONS", "https://other.example", 401, ""},
	} {
		w := call(handler, "", c.method, pods, "Origin", c.origin)
		if got := w.Header().Get("Access-Control-Allow-Origin"); w.Code != c.code || got != c.allowed {
			t.Errorf("%v: got %d, %q", c, w.Code, got)
		}
	}
}

func TestRecover(t *testing.T) {
	options := testOptions()
	handler := build(t, options, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		if r.Method == http.MethodPost {
			_, _ = io.WriteString(w, "half")
		}
		panic("bug")
	})
	w := call(handler, "admin", "GET", pods)
	expect(t, w, "500 This request caused apiserver to panic. Look in the logs for details.")
	if got := w.Header().Get("Content-Encoding"); got != "" {
		t.Errorf("the message claims to be %s", got)
	}
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, http.ErrAbortHandler) {
			t.Errorf("half a response ended with %v, want an abort", err)
		}
		if options.Drain.active != 0 {
			t.Error("the drain still waits for requests that panicked")
		}
	}()
	call(handler, "admin", "POST", pods)
}

func TestDrain(t *testing.T) {
	options := testOptions()
	entered, release, endWatch := make(chan struct{}), make(chan struct{}), make(chan struct{})
	defer close(endWatch)
	handler := build(t, options, func(w http.ResponseWriter, r *http.Request) {
		if until, ok := map[string]chan struct{}{"create": release, "watch": endWatch}[infoOf(r).Verb]; ok {
			entered <- struct{}{}
			<-until
		}
		sayUser(w, r)
	})
	write := make(chan *httptest.ResponseRecorder)
	go func() { write <- call(handler, "admin", "POST", pods) }()
	go call(handler, "admin", "GET", pods+"?watch=true")
	<-entered
	<-entered
	options.Drain.Begin()
	options.Drain.Begin()

	refused := call(handler, "admin", "GET", pods)
	expect(t, refused, "503 ServiceUnavailable: apiserver is shutting down")
	if got := refused.Header().Get("Retry-After"); got != "1" {
		t.Errorf("Retry-After is %q", got)
	}
	expect(t, call(handler, "admin", "GET", "/readyz"), "200 admin")
	expect(t, call(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r.WithContext(identity.With(r.Context(), identity.Host())))
	}), "admin", "GET", pods), "200 admin")

	select {
	case <-options.Drain.idle:
		t.Fatal("drained while a write is in flight")
	default:
	}
	close(release)
	expect(t, <-write, "200 admin")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := options.Drain.Wait(ctx); err != nil {
		t.Errorf("with only a watch open: %v", err)
	}
}
