package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"

	"k8s.io/apiserver/pkg/authentication/user"
)

// Tokens holds the internal identities' bearer tokens, which last as long as the host's process.
// The zero value is ready to use.
type Tokens struct {
	mu     sync.RWMutex
	byName map[string]string
	users  map[[sha256.Size]byte]user.Info
}

// Issue returns who's token, the same one each time.
func (t *Tokens) Issue(who user.Info) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if token, ok := t.byName[who.GetName()]; ok {
		return token
	}
	if t.users == nil {
		t.byName, t.users = map[string]string{}, map[[sha256.Size]byte]user.Info{}
	}
	token := rand.Text()
	t.byName[who.GetName()], t.users[sha256.Sum256([]byte(token))] = token, who
	return token
}

// Identify goes in front of the chain on the internal socket, and nowhere else. A request with
// none of these tokens goes on as one from outside would.
func (t *Tokens) Identify(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
			t.mu.RLock()
			who := t.users[sha256.Sum256([]byte(token))]
			t.mu.RUnlock()
			if who != nil {
				r = r.WithContext(With(r.Context(), who))
			}
		}
		next.ServeHTTP(w, r)
	})
}

// ForPlugin returns the named plugin's user and token.
func (t *Tokens) ForPlugin(name string) (user, token string) {
	who := Plugin(name)
	return who.GetName(), t.Issue(who)
}
