package auth

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type credential struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// issue signs template, by itself if issuer is nil. Unless it says otherwise it lasts a day.
func issue(t *testing.T, issuer *credential, template x509.Certificate) *credential {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template.BasicConstraintsValid = true
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(24 * time.Hour)
	}
	if issuer == nil {
		issuer = &credential{&template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer.cert, key.Public(), issuer.key)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	return &credential{cert, key}
}

func subject(name string, groups ...string) x509.Certificate {
	return x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: groups}}
}

func newAuthority(t *testing.T) (*credential, *x509.CertPool) {
	t.Helper()
	ca := issue(t, nil, x509.Certificate{Subject: pkix.Name{CommonName: "ca"}, IsCA: true})
	pool := x509.NewCertPool()
	pool.AddCert(ca.cert)
	return ca, pool
}

func tokenFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokens.csv")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// setup is how a test differs from a server with no ways in and no rights.
type setup struct {
	ClientCAs *x509.CertPool
	TokenFile string
	Anonymous bool
	Modes     []string
	Informers informers.SharedInformerFactory
	Client    corev1client.CoreV1Interface
}

func newAuth(t *testing.T, options setup) *Auth {
	t.Helper()
	if options.Modes == nil {
		options.Modes = []string{"AlwaysDeny"}
	}
	if options.Informers == nil {
		options.Informers = informers.NewSharedInformerFactory(nil, 0)
	}
	settings := config.Authentication{TokenFile: options.TokenFile, Anonymous: options.Anonymous, ServiceAccounts: config.ServiceAccounts{Issuers: []string{"test"}}}
	read, err := Read(settings, config.Authorization{Modes: options.Modes})
	must(t, err)
	signer, err := pki.NewKey()
	must(t, err)
	issuer, err := accounts.Load(settings.ServiceAccounts, t.TempDir(), []crypto.Signer{signer})
	must(t, err)
	a := New(Options{Config: read, Informers: options.Informers, Logger: hclog.NewNullLogger(), Client: options.Client})
	checks, err := a.Prepare(read, Keys{ClientCAs: options.ClientCAs, Issuer: issuer})
	must(t, err)
	a.Use(checks)
	return a
}

func newRequest(ctx context.Context, token string, chain ...*credential) *http.Request {
	r := httptest.NewRequestWithContext(ctx, "GET", "/", nil)
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	r.TLS = &tls.ConnectionState{}
	for _, link := range chain {
		r.TLS.PeerCertificates = append(r.TLS.PeerCertificates, link.cert)
	}
	return r
}

func who(a *Auth, r *http.Request) string {
	response, ok, err := a.Authenticator.AuthenticateRequest(r)
	if err != nil || !ok {
		return "nobody"
	}
	return fmt.Sprint(response.User.GetName(), " ", response.User.GetGroups())
}

func TestAuthenticate(t *testing.T) {
	ca, pool := newAuthority(t)
	stranger, _ := newAuthority(t)
	server := subject("server")
	server.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	a := newAuth(t, setup{ClientCAs: pool, Anonymous: true, TokenFile: tokenFile(t, "secret,bob,1,ops")})
	ctx := t.Context()
	for name, c := range map[string]struct {
		r    *http.Request
		want string
	}{
		"certificate":        {newRequest(ctx, "", issue(t, ca, subject("ann", "dev"))), "ann [dev system:authenticated]"},
		"token":              {newRequest(ctx, "secret"), "bob [ops system:authenticated]"},
		"nothing":            {newRequest(ctx, ""), "system:anonymous [system:unauthenticated]"},
		"unknown token":      {newRequest(ctx, "wrong"), "nobody"},
		"unknown authority":  {newRequest(ctx, "", issue(t, stranger, subject("ann"))), "nobody"},
		"own authority sent": {newRequest(ctx, "", issue(t, stranger, subject("ann")), stranger), "nobody"},
		"token as fallback":  {newRequest(ctx, "secret", issue(t, stranger, subject("ann"))), "bob [ops system:authenticated]"},
		"server certificate": {newRequest(ctx, "", issue(t, ca, server)), "nobody"},
		"the host's name":    {newRequest(ctx, "", issue(t, ca, subject(identity.Host().GetName()))), "nobody"},
		"the internal group": {newRequest(ctx, "", issue(t, ca, subject("ann", identity.Group))), "nobody"},
	} {
		if got := who(a, c.r); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestNoAnonymity(t *testing.T) {
	for name, c := range map[string]struct {
		options setup
		token   string
	}{
		"switched off":              {setup{}, ""},
		"with AlwaysAllow":          {setup{Anonymous: true, Modes: []string{"AlwaysAllow"}}, ""},
		"a token but no token file": {setup{Anonymous: true}, "secret"},
	} {
		if got := who(newAuth(t, c.options), newRequest(t.Context(), c.token)); got != "nobody" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestConnectionIsVerifiedOnceUntilItsChainExpires(t *testing.T) {
	ca, pool := newAuthority(t)
	now := time.Now()
	intermediate := issue(t, ca, x509.Certificate{Subject: pkix.Name{CommonName: "team"}, IsCA: true, NotAfter: now.Add(time.Hour)})
	r := newRequest(WithPeer(t.Context(), &Peer{}), "", issue(t, intermediate, subject("ann")), intermediate)
	c := &certificates{roots: pool, now: func() time.Time { return now }}

	first, _, err := c.AuthenticateRequest(r)
	must(t, err)
	if second, _, _ := c.AuthenticateRequest(r); second != first {
		t.Error("the second request was verified again")
	}
	if _, ok, _ := (&certificates{roots: x509.NewCertPool(), now: c.now}).AuthenticateRequest(r); ok {
		t.Error("other authorities relied on that verification")
	}
	now = now.Add(2 * time.Hour)
	if _, ok, err := c.AuthenticateRequest(r); ok || err == nil {
		t.Errorf("after the intermediate expired: %v, %v", ok, err)
	}
}

func TestInternalTokensWorkOnlyOnTheInternalSocket(t *testing.T) {
	a := newAuth(t, setup{})
	var tokens identity.Tokens
	host, plugin := tokens.Issue(identity.Host()), tokens.Issue(identity.Plugin("cacher"))
	if tokens.Issue(identity.Host()) != host {
		t.Error("a second Issue changed the token")
	}
	const groups = " [system:bulkhead:internal system:masters system:authenticated]"
	for token, want := range map[string]string{
		host: "system:bulkhead:host" + groups, plugin: "system:bulkhead:plugin:cacher" + groups, "wrong": "nobody", "": "nobody",
	} {
		var got string
		socket := tokens.Identify(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = who(a, r) }))
		socket.ServeHTTP(nil, newRequest(t.Context(), token))
		if got != want {
			t.Errorf("inside: got %s, want %s", got, want)
		}
		if got := who(a, newRequest(t.Context(), token)); got != "nobody" {
			t.Errorf("outside: got %s", got)
		}
	}
}

func TestTokenFileAsPeopleSaveIt(t *testing.T) {
	tokens, err := ReadTokenFile(tokenFile(t, "\ufeffToken,User Name,UID,Groups\r\none,ann,1,\"dev, ops\"\r\n\r\n  \r\n,,,\r\n# old,eve,2\r\n#note\r\n"+
		"#token,user,uid\r\n\"#4\",di,4\r\ntoken,ed,5\r\ntwo, bob, 3,,,\r\nthree,cy,"))
	must(t, err)
	for token, want := range map[string]string{"one": `ann 1 ["dev" "ops"]`, "two": "bob 3 []", "three": "cy  []", "#4": "di 4 []", "token": "ed 5 []", "Token": "", "# old": "", "old": "", "": ""} {
		got := ""
		if response, ok, _ := tokens.AuthenticateToken(t.Context(), token); ok {
			got = fmt.Sprintf("%s %s %q", response.User.GetName(), response.User.GetUID(), response.User.GetGroups())
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", token, got, want)
		}
	}
}

func TestBadTokenFile(t *testing.T) {
	for line, want := range map[string]string{
		"hunter2,ann":                            "it has 2 of the 3 columns",
		`hunter2,ann,1,"dev`:                     "a quote is misplaced",
		",hunter2,1":                             "the token is empty",
		"#hunter2,ann,1":                         "it may be a comment, or a token",
		"hunter2,ann,1,dev,ops":                  "it has more than 4 columns",
		"hunter2;ann;1;a,b,c":                    "its columns are separated by semicolons",
		"hunter2,ann,1,“dev”":                    "it has typographic quotes",
		"hunter2,ren\xe9,1":                      "it is not UTF-8",
		"Jeton,Utilisateur,UID":                  "it looks like a row of titles",
		"user,uid,groups":                        "it looks like a row of titles",
		"user,token,uid":                         "its titles put the columns in another order",
		"hunter2,,1":                             "the user name is empty",
		"hunter1,ann,1":                          "the token is also on line 1",
		"h\x00u\x00,a\x00,1\x00":                 "it holds a NUL",
		"hunter2,system:bulkhead:host,1":         "user and group names that start with",
		"hunter2,ann,1,system:bulkhead:internal": "user and group names that start with",
	} {
		path := tokenFile(t, "hunter1,bob,1\n\n"+line)
		_, err := ReadTokenFile(path)
		if err == nil || !strings.Contains(err.Error(), path+", line 3: "+want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q and no token", line, err, want)
		}
	}
}

func TestARequestKeepsItsChecksThroughAReload(t *testing.T) {
	a := newAuth(t, setup{TokenFile: tokenFile(t, "revoked,bob,1")})
	permissive := newAuth(t, setup{Modes: []string{"AlwaysAllow"}}).current.Load()
	asked := authorizer.AttributesRecord{User: &user.DefaultInfo{Name: "bob"}, Verb: "get", Path: "/"}
	answer := func(r *http.Request) string {
		decision, _, _ := a.Authorizer.Authorize(r.Context(), asked)
		return fmt.Sprint(who(a, r.Clone(r.Context())), " ", decision == authorizer.DecisionAllow)
	}
	var during string
	a.current.Load().Bind(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		a.Use(permissive)
		during = answer(r)
	})).ServeHTTP(nil, newRequest(t.Context(), "revoked"))
	if want := "bob [system:authenticated] false"; during != want {
		t.Errorf("the request in flight got %q, want %q", during, want)
	}
	if after := answer(newRequest(t.Context(), "revoked")); after != "nobody true" {
		t.Errorf("unbound work got %q, want the new checks' answer", after)
	}
}

func TestAConnectionIsJudgedByAllThatItHasLoggedInAs(t *testing.T) {
	ca, pool := newAuthority(t)
	_, otherPool := newAuthority(t)
	var peer Peer
	r, now := newRequest(WithPeer(t.Context(), &peer), "", issue(t, ca, subject("ann"))), time.Now()
	good, revoked := func(*x509.Certificate) error { return nil }, func(*x509.Certificate) error { return errors.New("revoked") }
	if peer.Lost(Standing{Revoked: revoked, CAs: &Keys{}}, now) != nil {
		t.Error("a connection that never logged in by its certificate is closed for it")
	}
	for _, ofUsers := range []bool{true, false} {
		_, _, err := (&certificates{roots: pool, now: time.Now, ofUsers: ofUsers}).AuthenticateRequest(r)
		must(t, err)
	}
	for name, c := range map[string]struct {
		standing Standing
		lost     bool
	}{
		"the same CAs, read again": {Standing{Revoked: good, CAs: &Keys{ClientCAs: pool.Clone(), ProxyCAs: pool.Clone()}}, false},
		"revoked":                  {Standing{Revoked: revoked}, true},
		"another client CA":        {Standing{Revoked: good, CAs: &Keys{ClientCAs: otherPool, ProxyCAs: pool}}, true},
		"no more proxies":          {Standing{Revoked: good, CAs: &Keys{ClientCAs: pool}}, true},
	} {
		if err := peer.Lost(c.standing, now.AddDate(20, 0, 0)); (err != nil) != c.lost {
			t.Errorf("%s: %v", name, err)
		}
	}
}
