package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

type state struct {
	storage, informers error
	sockets            error
	hookPending        bool
	draining           bool
}

func (s state) Revision(ctx context.Context) (int64, error) {
	if _, bounded := ctx.Deadline(); !bounded {
		return 0, errors.New("no deadline")
	}
	return 1, s.storage
}

func (s state) Status() tasks.Status {
	return tasks.Status{Hooks: []tasks.HookStatus{{Name: "rbac/bootstrap-roles", HoldsReadiness: s.hookPending}}}
}

func TestReports(t *testing.T) {
	const restOK = "[+]poststarthook/rbac/bootstrap-roles ok\n[+]sockets ok\n"
	down := errors.New("connection refused")
	for _, c := range []struct {
		state        state
		target, want string
	}{
		{state{}, "/readyz", "200 ok"},
		{state{}, "/readyz?verbose", "200 [+]ping ok\n[+]etcd ok\n[+]informer-sync ok\n" + restOK + "[+]shutdown ok\nreadyz check passed\n"},
		{state{}, "/healthz?verbose=1", "200 [+]ping ok\n[+]etcd ok\n" + restOK + "healthz check passed\n"},
		{state{storage: down}, "/healthz", "500 [+]ping ok\n[-]etcd failed: reason withheld\n" + restOK + "healthz check failed\n"},
		{state{storage: down}, "/livez", "500 [+]ping ok\n[-]etcd failed: reason withheld\n[+]sockets ok\nlivez check failed\n"},
		{state{storage: down, hookPending: true}, "/livez?exclude=etcd", "200 ok"},
		{state{storage: down}, "/livez?verbose&exclude=etcd&exclude=b&exclude=a&exclude=b", "200 [+]ping ok\n[+]etcd excluded: ok\n[+]sockets ok\n" +
			"warn: some health checks cannot be excluded: no matches for \"a\",\"b\"\nlivez check passed\n"},
		{state{sockets: down}, "/livez", "500 [+]ping ok\n[+]etcd ok\n[-]sockets failed: they are gone\nlivez check failed\n"},
		{state{sockets: down}, "/livez/sockets", "500 internal server error: connection refused\n"},
		{state{storage: down}, "/livez/etcd", "500 internal server error: connection refused\n"},
		{state{storage: down}, "/livez/ping", "200 ok"},
		{state{hookPending: true}, "/readyz/poststarthook/rbac/bootstrap-roles", "500 internal server error: not finished\n"},
		{state{informers: down, draining: true}, "/livez", "200 ok"},
		{state{informers: down, draining: true}, "/readyz", "500 [+]ping ok\n[+]etcd ok\n[-]informer-sync failed: reason withheld\n" + restOK +
			"[-]shutdown failed: reason withheld\nreadyz check failed\n"},
		{state{}, "/livez/shutdown", "404 404 page not found\n"},
		{state{}, "/readyzz", "404 404 page not found\n"},
	} {
		draining := make(chan struct{})
		if c.state.draining {
			close(draining)
		}
		w := httptest.NewRecorder()
		Handler(Options{
			Storage: c.state, Tasks: c.state, Draining: draining, Logger: hclog.NewNullLogger(),
			Liveness:  []Check{{Name: "sockets", Meaning: "they are gone", Run: func(context.Context) error { return c.state.sockets }}},
			Informers: func(context.Context) error { return c.state.informers },
		}, http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequest("GET", c.target, nil))
		if got := fmt.Sprint(w.Code, " ", w.Body); got != c.want {
			t.Errorf("%s:\ngot  %q\nwant %q", c.target, got, c.want)
		}
	}
}
