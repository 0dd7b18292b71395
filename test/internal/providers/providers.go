// Package providers plays, on loopback, the parties that an API server is told to trust: an OIDC
// issuer, a token webhook, an authorization webhook and certificate authorities.
package providers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"gopkg.in/go-jose/go-jose.v2"
	"gopkg.in/go-jose/go-jose.v2/jwt"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// WebhookToken is the one token that the token webhook knows, as the user "hooked".
const WebhookToken = "webhook-token"

// Server answers below one URL: /issuer is an OIDC issuer, /tokens and /access are webhooks, and
// /nonsense and /silent are webhooks that fail.
type Server struct {
	URL string
	// Down makes every path answer 404.
	Down atomic.Bool

	t   testing.TB
	dir string
	ca  []byte
	key *ecdsa.PrivateKey
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t testing.TB) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

// Start runs a Server until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{t: t, dir: t.TempDir(), key: newKey(t)}
	server := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.URL = "https://" + server.Listener.Addr().String()
	server.StartTLS()
	t.Cleanup(server.Close)
	s.ca = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return s
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A short body is an empty review.
	var answer any
	switch path := r.URL.Path; {
	case s.Down.Load():
	case path == "/issuer/.well-known/openid-configuration":
		answer = map[string]string{"issuer": s.URL + "/issuer", "jwks_uri": s.URL + "/keys"}
	case path == "/elsewhere":
		answer = map[string]string{"issuer": s.URL + "/second", "jwks_uri": s.URL + "/keys"}
	case path == "/keys":
		answer = jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: s.key.Public(), Algorithm: string(jose.ES256), Use: "sig"}}}
	case path == "/tokens":
		answer = reviewToken(body)
	case path == "/access":
		answer = reviewAccess(body)
	case path == "/nonsense":
		answer = "certainly"
	case path == "/silent":
		<-r.Context().Done()
	}
	if answer == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // The caller may have gone.
}

func reviewToken(body []byte) (review authenticationv1.TokenReview) {
	if json.Unmarshal(body, &review) == nil && review.Spec.Token == WebhookToken {
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: authenticationv1.UserInfo{
			Username: "hooked", UID: "7", Groups: []string{"guests"}, Extra: map[string]authenticationv1.ExtraValue{"example.com/site": {"north"}},
		}}
	}
	return review
}

// reviewAccess lets carol read ConfigMaps and denies her Secrets. It has no other opinion.
func reviewAccess(body []byte) (review authorizationv1.SubjectAccessReview) {
	if json.Unmarshal(body, &review) != nil || review.Spec.User != "carol" || review.Spec.ResourceAttributes == nil {
		return review
	}
	switch review.Spec.ResourceAttributes.Resource {
	case "configmaps":
		review.Status = authorizationv1.SubjectAccessReviewStatus{Allowed: true, Reason: "on the list"}
	case "secrets":
		review.Status = authorizationv1.SubjectAccessReviewStatus{Denied: true, Reason: "not for carol"}
	}
	return review
}

// File writes a file that lasts as long as the test, and returns its path.
func (s *Server) File(name, content string) string {
	path := filepath.Join(s.dir, name)
	must(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Kubeconfig returns the path of a file that leads to the named webhook.
func (s *Server) Kubeconfig(webhook string) string {
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"hook": {Server: s.URL + "/" + webhook, CertificateAuthorityData: s.ca}},
		Contexts:       map[string]*clientcmdapi.Context{"hook": {Cluster: "hook"}},
		CurrentContext: "hook",
	})
	must(s.t, err)
	return s.File(webhook+".kubeconfig", string(content))
}

// AuthenticationConfig returns the text of a file that trusts the issuers "issuer" and "second".
func (s *Server) AuthenticationConfig() string {
	return fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: "%[1]s/issuer", audiences: [cluster], certificateAuthority: %[2]q}
  claimMappings:
    username: {claim: sub, prefix: "oidc:"}
    groups: {claim: roles, prefix: "oidc:"}
- issuer: {url: "%[1]s/second", discoveryURL: "%[1]s/elsewhere", audiences: [cluster], certificateAuthority: %[2]q}
  claimMappings:
    username: {expression: claims.sub}
    extra: [{key: example.com/roles, valueExpression: claims.roles}]
  userValidationRules:
  - {expression: "!user.username.startsWith('system:')", message: no system users}
`, s.URL, s.ca)
}

// IDToken returns a token of the named issuer that expires after lifetime.
func (s *Server) IDToken(issuer, subject, audience string, lifetime time.Duration) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: s.key}, nil)
	must(s.t, err)
	claims := jwt.Claims{Issuer: s.URL + "/" + issuer, Subject: subject, Audience: jwt.Audience{audience}, Expiry: jwt.NewNumericDate(time.Now().Add(lifetime))}
	token, err := jwt.Signed(signer).Claims(claims).Claims(map[string]any{"roles": []string{"ops"}}).CompactSerialize()
	must(s.t, err)
	return token
}
