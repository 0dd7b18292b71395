package transcript

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	uidA = "aaaaaaaa-0000-4000-8000-000000000000"
	uidB = "bbbbbbbb-0000-4000-8000-000000000000"
)

// playOn plays a script against a handler and returns all answers and errors as one text.
func playOn(t *testing.T, script string, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		w.Header().Set("Cache-Control", usualCacheControl)
		handler(w, r)
	}))
	defer server.Close()
	session := NewSession(harness.Endpoint{URL: server.URL}, "space")
	defer session.Close()
	if strings.Contains(script, "# short timeout") {
		session.timeout = 50 * time.Millisecond
	}
	var lines []string
	for _, step := range mustParse(t, script).Steps {
		answer, err := session.Play(t.Context(), step)
		if lines = append(lines, answer...); err != nil {
			lines = append(lines, "error: "+err.Error())
		}
	}
	return strings.Join(lines, "\n")
}

// inTurn answers with each body, and from then on with the last.
func inTurn(bodies ...string) http.HandlerFunc {
	var served atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, bodies[min(int(served.Add(1)), len(bodies))-1]+"\n")
	}
}

func TestMaskingHidesOnlyWhatIsRandom(t *testing.T) {
	now := time.Now().UTC()
	first := `{"metadata":{"name":"made-abcde","generateName":"made-","uid":"` + uidA + `","resourceVersion":"17",` +
		`"creationTimestamp":"` + now.Format(time.RFC3339) + `","managedFields":[{"manager":"a"},{"manager":"b"}]},` +
		`"spec":{"replicas":1,"paused":true,"since":"2001-01-01T00:00:00Z","long":"` + strings.Repeat("x", 2*longestString) + `end"}}`
	list := `{"metadata":{"resourceVersion":"20","continue":"abc"},"columnDefinitions":[{"name":"Age","description":"old"},{"name":"Period"}],` +
		`"rows":[{"cells":["5s","7s"]}]}`
	bodies := []string{first, first, list}
	show := func(bodies []string) string { return playOn(t, "GET /\nGET /\nGET /", inTurn(bodies...)) }
	want := show(bodies)

	const everywhere = -1
	cases := []struct {
		name     string
		body     int
		from, to string
		visible  bool
	}{
		{"another UID throughout", everywhere, uidA, uidB, false},
		{"another resourceVersion throughout", everywhere, `"17"`, `"99"`, false},
		{"another generated name throughout", everywhere, "abcde", "vwxyz", false},
		{"another moment", 1, now.Format(time.RFC3339), now.Add(time.Minute).Format(time.RFC3339), false},
		{"managers in another order", 1, `"a"},{"manager":"b"`, `"b"},{"manager":"a"`, false},
		{"a list at the object's revision", 2, `"20"`, `"17"`, false},
		{"another continue token", 2, "abc", "def", false},
		{"another age", 2, "5s", "2m3s", false},

		{"a new UID", 1, uidA, uidB, true},
		{"a new resourceVersion", 1, `"17"`, `"18"`, true},
		{"a resourceVersion of zero", everywhere, `"17"`, `"0"`, true},
		{"a new generated name", 1, "abcde", "vwxyz", true},
		{"a suffix of another length", everywhere, "abcde", "abcdef", true},
		{"a zero time", everywhere, now.Format(time.RFC3339), "0001-01-01T00:00:00Z", true},
		{"a time that the client chose", everywhere, "2001", "2002", true},
		{"another manager", 1, `"b"`, `"c"`, true},
		{"a change in a part shown before", 1, `"replicas":1`, `"replicas":2`, true},
		{"a number as a string", everywhere, `"replicas":1`, `"replicas":"1"`, true},
		{"a boolean as a string", everywhere, `true`, `"true"`, true},
		{"fields in another order", everywhere, `"replicas":1,"paused":true`, `"paused":true,"replicas":1`, true},
		{"indentation", 0, `"spec":`, "\n\"spec\":", true},
		{"the end of a long string", everywhere, "xend", "xEND", true},
		{"a list without a revision", 2, `"20"`, `""`, true},
		{"no continue token", 2, "abc", "", true},
		{"a column's description", 2, "old", "new", true},
		{"a duration that is no age", 2, "7s", "8s", true},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			changed := slices.Clone(bodies)
			for i := range changed {
				if c.body == everywhere || c.body == i {
					changed[i] = strings.ReplaceAll(changed[i], c.from, c.to)
				}
			}
			if slices.Equal(changed, bodies) {
				t.Fatal("the case changes nothing")
			}
			if got := show(changed); (got != want) != c.visible {
				t.Errorf("visible should be %t; got\n%s\nbeside\n%s", c.visible, got, want)
			}
		})
	}
}

func TestPlay(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/plain")
		_, _ = fmt.Fprintf(w, "%s %s %s\n", r.RequestURI, r.Header.Get("Content-Type"), body)
	}
	headers := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Del("Cache-Control")
		w.Header()["Warning"] = []string{"one", "two"}
		w.Header().Set("Etag", "random")
		w.Header().Set("Audit-Id", "random")
		w.WriteHeader(http.StatusTeapot)
	}
	silent := func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
	cases := []struct {
		name, script string
		handler      http.HandlerFunc
		want         string
	}{
		{"a YAML body", "PATCH /$(ns)/../a%2Fb\nsend merge-patch\n> a: $(repeat 3 x)", echo, `/space/../a%2Fb application/merge-patch+json {"a":"xxx"}`},
		{"a body as written", "POST /\nContent-Type: a/b\n> {$(hex 41)", echo, "/ a/b {A"},
		{"headers", "GET /", headers, "418 application/json\n(no Cache-Control)\nEtag: <masked>\nWarning: one\nWarning: two"},
		{"a body that is not JSON", "GET /", inTurn("{broken"), "{broken"},
		{"a value never saved", "GET /\nsave a .b\nGET /$(a)", inTurn("{}"), "has no .b to save\nerror: no earlier answer gave a value for \"a\""},
		{"until", "GET /\nuntil ready", inTurn(`{"a":"no"}`, `{"a":"no"}`, `{"a":"ready"}`), "a: ready"},
		{"until, in vain", "# short timeout\nGET /\nuntil not 200", inTurn("{}"), `no answer met "until not 200" within 50ms`},
		{"paths", "GET /\nshow .a.*.b\nsort .a", inTurn(`{"a":[{"b":2},{"b":1}],"c":3}`), ".a.*.b: [1, 2]"},
		{"a mask", "GET /\nmask port (\\d+)", inTurn(`{"a":"port 80 of 2"}`), `a: "port <masked> of 2"`},
		{"entries", "GET /\nshow entries", inTurn(`{"a":1,"b":[{"name":"c","d":[{"e":2}]}]}`), "/ {a: 1}\n/c {name: c}\n/c/d {e: 2}"},
		{"digests", "GET /\nshow digests", inTurn(`{"paths":{"/a":{"c":1,"b":2}}}`), "paths /a " + digest(`{"b":2,"c":1}`)},
		{"a watch that ends early", "GET /\nopen w\nREAD w 3", inTurn("{\"a\":1}\n{\"a\":2}"), "- a: 1\n- a: 2\n(end)"},
		{"a silent watch", "# short timeout\nGET /\nopen w\nREAD w end", silent, "error: neither an event nor the end came in time"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if got := playOn(t, c.script, c.handler); !strings.HasSuffix(got, c.want) {
				t.Errorf("got\n%s\nwant it to end in\n%s", got, c.want)
			}
		})
	}
}
