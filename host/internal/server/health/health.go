// Package health serves /healthz, /livez and /readyz in kube-apiserver's format.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

// storageTimeout makes a hung store a failed check rather than a hung probe.
const storageTimeout = 2 * time.Second

// Check is one named line of a report.
type Check struct {
	Name string
	Run  func(ctx context.Context) error
	// Meaning, if set, is what a report says of a failure. Anyone may read it.
	Meaning string
	// unlisted checks answer at their own paths, and count in no report.
	unlisted bool
}

// Options holds what the checks ask.
type Options struct {
	// Storage is checked, under the name "etcd" whatever the backend, by reading its revision.
	Storage interface {
		Revision(ctx context.Context) (int64, error)
	}
	// Informers fails until the host's caches have synced.
	Informers func(ctx context.Context) error
	// Tasks gives the post-start hooks as they stand now.
	Tasks interface {
		Status() tasks.Status
	}
	// Liveness holds the checks that fail only when the host can't recover by itself. Every report has them.
	Liveness []Check
	// Providers, if set, gives the checks of KMS providers, which /livez leaves out.
	Providers func() []Check
	// Readiness holds further checks for /readyz alone.
	Readiness []Check
	// Degraded, if set, names the flow-control plugins that are not answering. /readyz?verbose warns of them.
	Degraded func() []string
	// Draining is closed when shutdown begins.
	Draining <-chan struct{}
	Logger   hclog.Logger
}

// Handler serves the three reports and each of their checks, and passes all else to next.
func Handler(options Options, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		report, name, single := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if report != "healthz" && report != "livez" && report != "readyz" {
			next.ServeHTTP(w, r)
			return
		}
		checks := options.checks(report)
		if !single {
			options.serveReport(w, r, report, checks)
			return
		}
		i := slices.IndexFunc(checks, func(check Check) bool { return check.Name == name })
		if i < 0 {
			next.ServeHTTP(w, r)
			return
		}
		if err := checks[i].Run(r.Context()); err != nil {
			http.Error(w, "internal server error: "+err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, "ok")
	})
}

// Paths lists every path that Handler serves at the moment.
func (o Options) Paths() []string {
	var paths []string
	for _, report := range []string{"healthz", "livez", "readyz"} {
		paths = append(paths, "/"+report)
		for _, check := range o.checks(report) {
			paths = append(paths, "/"+report+"/"+check.Name)
		}
	}
	return paths
}

// checks leaves the hooks out of /livez, as an endless --livez-grace-period would: they are tried for as
// long as it takes, and a restart would only begin a slow start over.
func (o Options) checks(report string) []Check {
	checks := []Check{
		{Name: "ping", Run: func(context.Context) error { return nil }},
		{Name: "etcd", Run: o.CheckStorage},
	}
	if report != "livez" && o.Providers != nil {
		checks = append(checks, o.Providers()...)
	}
	if report == "readyz" {
		checks = append(checks, Check{Name: "informer-sync", Run: o.Informers})
	}
	for _, hook := range o.Tasks.Status().Hooks {
		checks = append(checks, Check{
			Name: "poststarthook/" + hook.Name, unlisted: report == "livez",
			Run: func(context.Context) error { return checkHook(hook) },
		})
	}
	checks = append(checks, o.Liveness...)
	if report == "readyz" {
		checks = append(checks, o.Readiness...)
		checks = append(checks, Check{Name: "shutdown", Run: o.checkShutdown})
	}
	return checks
}

// CheckStorage fails if storage does not answer promptly.
func (o Options) CheckStorage(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	_, err := o.Storage.Revision(ctx)
	return err
}

func checkHook(hook tasks.HookStatus) error {
	switch {
	case !hook.HoldsReadiness:
		return nil
	case hook.LastError != "":
		return errors.New("not finished: " + hook.LastError)
	}
	return errors.New("not finished")
}

func (o Options) checkShutdown(context.Context) error {
	select {
	case <-o.Draining:
		return errors.New("process is shutting down")
	default:
		return nil
	}
}

// serveReport withholds the reasons, since anyone may read a report. A check's own path gives
// its reason, to those who are authorized for that path.
func (o Options) serveReport(w http.ResponseWriter, r *http.Request, report string, checks []Check) {
	query := r.URL.Query()
	excluded := query["exclude"]
	var lines strings.Builder
	healthy := true
	for _, check := range checks {
		if slices.Contains(excluded, check.Name) {
			excluded = slices.DeleteFunc(excluded, func(name string) bool { return name == check.Name })
			fmt.Fprintf(&lines, "[+]%s excluded: ok\n", check.Name)
		} else if check.unlisted {
			continue
		} else if err := check.Run(r.Context()); err != nil {
			healthy = false
			o.Logger.Debug("a health check failed", "report", report, "check", check.Name, "error", err)
			fmt.Fprintf(&lines, "[-]%s failed: %s\n", check.Name, cmp.Or(check.Meaning, "reason withheld"))
		} else {
			fmt.Fprintf(&lines, "[+]%s ok\n", check.Name)
		}
	}
	if len(excluded) > 0 {
		slices.Sort(excluded)
		excluded = slices.Compact(excluded)
		for i, name := range excluded {
			excluded[i] = strconv.Quote(name)
		}
		fmt.Fprintf(&lines, "warn: some health checks cannot be excluded: no matches for %s\n",
			strings.Join(excluded, ","))
	}
	if report == "readyz" && o.Degraded != nil {
		for _, name := range o.Degraded() {
			fmt.Fprintf(&lines, "warn: degraded: plugin %s is not answering, so it limits no request\n", name)
		}
	}
	if !healthy {
		http.Error(w, lines.String()+report+" check failed", http.StatusInternalServerError)
		return
	}
	body := "ok"
	if query.Has("verbose") {
		body = lines.String() + report + " check passed\n"
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = io.WriteString(w, body)
}
