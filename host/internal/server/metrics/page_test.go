package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/version"
)

type hungUp struct{ http.ResponseWriter }

func (hungUp) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestAScraperThatHangsUpIsNoWarning(t *testing.T) {
	var log strings.Builder
	m := New(version.Info{}, hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Info}))
	m.Handler(nil).ServeHTTP(hungUp{httptest.NewRecorder()}, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if log.Len() > 0 {
		t.Errorf("logged:\n%s", log.String())
	}
}
