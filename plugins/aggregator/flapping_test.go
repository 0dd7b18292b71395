package main

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/config"
)

func TestAFailureThatOnlyChangesItsMessageIsWrittenOnce(t *testing.T) {
	var probes atomic.Int32
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500 + int(probes.Add(1))%90) })
	r.put(services, `{"metadata": {"name": "shop"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}`)
	r.put(api.APIServices, `{"metadata": {"name": "v1.failing"},
		"spec": {"group": "failing", "version": "v1",
		"service": {"namespace": "ns", "name": "shop", "port": 443}, `+r.trusted()+`}}`)
	r.start(config.ClusterIP)
	eventually(t, "a fifth check has begun", func() bool { return probes.Load() > 4*3 })
	r.locked(func() {
		if got := strings.Count(strings.Join(r.writes, " "), "v1.failing/status"); got != 1 {
			t.Errorf("the status was written %d times, want once", got)
		}
	})
}
