package chain

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit/policy"
)

// stageSink passes on "STAGE CODE" for each event.
type stageSink chan string

func (s stageSink) ProcessEvents(events ...*auditapi.Event) bool {
	for _, event := range events {
		s <- fmt.Sprint(event.Stage, " ", event.ResponseStatus.Code)
	}
	return true
}

func TestAuditRecordsUnusualEnds(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    []string
	}{
		"panic":   {func(http.ResponseWriter, *http.Request) { panic("broken") }, []string{"Panic 500"}},
		"silence": {func(http.ResponseWriter, *http.Request) {}, []string{"ResponseStarted 200", "ResponseComplete 200"}},
		"upgrade": {func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = conn.Write([]byte("HTTP/1.1 101 Switching Protocols\r\n\r\n"))
				_ = conn.Close()
			}
		}, []string{"ResponseStarted 101", "ResponseComplete 101"}},
	} {
		sink := make(stageSink, 8)
		recording := Audit{Sink: sink, Policy: policy.NewFakePolicyRuleEvaluator(auditapi.LevelMetadata, []auditapi.Stage{auditapi.StageRequestReceived})}
		handler := recoverPanics(hclog.NewNullLogger())(requestInfo(recording.stage(c.handler)))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer close(sink)
			handler.ServeHTTP(w, r)
		}))
		response, err := server.Client().Get(server.URL + "/api/v1/namespaces/a/pods/b/exec")
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		var got []string
		for event := range sink {
			got = append(got, event)
		}
		server.Close()
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
