package accounts

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"testing"
	"time"

	"gopkg.in/go-jose/go-jose.v2/jwt"
	"k8s.io/kubernetes/pkg/apis/authentication"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func TestOnlyMountedTokensAreExtended(t *testing.T) {
	const year = 365 * 24 * 3600
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		extend    bool
		pod       *core.Pod
		audiences []string
		asked     int64
		want      int64
	}{
		"mounted":          {true, &core.Pod{}, []string{"here"}, 3607, year},
		"switched off":     {false, &core.Pod{}, []string{"here"}, 3607, 3607},
		"no pod":           {true, nil, []string{"here"}, 3607, 3607},
		"another audience": {true, &core.Pod{}, []string{"here", "vault"}, 3607, 3607},
		"another lifetime": {true, &core.Pod{}, []string{"here"}, 3600, 3600},
		"above the limit":  {true, &core.Pod{}, []string{"here"}, year, 7200},
	} {
		issuer, err := Load(config.ServiceAccounts{Issuers: []string{"here"}, ExtendExpiration: c.extend, MaxExpiration: 2 * time.Hour}, t.TempDir(), []crypto.Signer{key})
		if err != nil {
			t.Fatal(err)
		}
		subject := Subject{Account: &core.ServiceAccount{}, Pod: c.pod}
		token, err := issuer.Issue(t.Context(), subject, &authentication.TokenRequestSpec{Audiences: c.audiences, ExpirationSeconds: c.asked})
		if err != nil {
			t.Fatal(err)
		}
		var claims jwt.Claims
		parsed, err := jwt.ParseSigned(token)
		if err == nil {
			err = parsed.UnsafeClaimsWithoutVerification(&claims)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := int64(*claims.Expiry - *claims.IssuedAt); got != c.want {
			t.Errorf("%s: the token lasts %d s, want %d", name, got, c.want)
		}
	}
}
