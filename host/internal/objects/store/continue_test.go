package store

import (
	"encoding/base64"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestTokensKeepTheirFormat(t *testing.T) {
	const head = `{"v":"meta.k8s.io/v1","rv":5,`
	token := func(members string) string { return base64.RawURLEncoding.EncodeToString([]byte(head + members)) }
	for start, want := range map[string]string{
		"a/b\x00":  token(`"start":"a/b\u0000"}`),
		"\xff\x00": token(`"start":"\ufffd\u0000","exact":"/wA="}`),
	} {
		if got := encodeToken(start, 5); got != want {
			t.Errorf("%q: got %s, want %s", start, got, want)
		}
	}
	// Li4vYQ== is ../a.
	for _, members := range []string{`"start":"../a"}`, `"start":"a","exact":"Li4vYQ=="}`, `"start":"a","exact":1}`} {
		if start, _, err := decodeToken(token(members)); !apierrors.IsBadRequest(err) {
			t.Errorf("%s: got %q, %v", members, start, err)
		}
	}
}

// Some kinds take any name that can be a segment of a path, and protobuf carries any bytes.
func FuzzAListContinuesAfterAnyName(f *testing.F) {
	for _, name := range []string{"a", "<é>\u2028", "\xff", "...", "a\x00"} {
		f.Add(name, int64(5))
	}
	f.Fuzz(func(t *testing.T, name string, revision int64) {
		if strings.Contains(name, "/") || revision == 0 {
			t.Skip()
		}
		for _, start := range []string{name + "\x00", "namespace/" + name + "\x00"} {
			got, gotRevision, err := decodeToken(encodeToken(start, revision))
			if err != nil || got != start || gotRevision != revision {
				t.Errorf("%q at %d came back as %q at %d, %v", start, revision, got, gotRevision, err)
			}
		}
	})
}
