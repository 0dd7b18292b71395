package routes

import (
	"context"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/space"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
)

// StatusPath serves a Status.
const StatusPath = "/bulkhead/v1/status"

// MeasureParameter in the query of StatusPath has the store's resources counted first.
const MeasureParameter = "measure"

// Status is a snapshot of a running host.
type Status struct {
	Version    string `json:"version"`
	Kubernetes string `json:"kubernetes"`
	PID        int    `json:"pid"`
	Address    string `json:"address"`
	// Cluster is the ID of the cluster that is served.
	Cluster string `json:"cluster"`
	// State is starting, ready, degraded, unready or stopping.
	State   string              `json:"state"`
	Started time.Time           `json:"started"`
	Plugins []supervisor.Status `json:"plugins"`
	// WaitingFor is what a start, of the server or of a plugin, has yet to finish.
	WaitingFor string `json:"waitingFor,omitempty"`
	// LastReload is nil until there has been one.
	LastReload *LastReload `json:"lastReload,omitempty"`
	// RefusedFiles have changed, while their last good content stays in force.
	RefusedFiles []RefusedFile `json:"refusedFiles,omitempty"`
	// Degraded lists the flow-control plugins that are not answering, and so limit nothing.
	Degraded []string `json:"degraded,omitempty"`
	// Storage is nil from an older server, and for a user who may not get /metrics, which shows the same.
	Storage *space.Report `json:"storage,omitempty"`
	tasks.Status
}

// RefusedFile is a followed file whose content can't be applied.
type RefusedFile struct {
	Setting string `json:"setting"`
	Path    string `json:"path"`
	Error   string `json:"error"`
}

func (p *Parts) refusedFiles() (refused []RefusedFile) {
	followed := *p.Followed.Load()
	for _, setting := range slices.Sorted(maps.Keys(followed)) {
		if err := followed[setting].Err(); err != nil {
			refused = append(refused, RefusedFile{Setting: setting, Path: followed[setting].Path, Error: err.Error()})
		}
	}
	return refused
}

// withholdReasons is for a reader who may not reload, since a reason may quote the settings.
func (s *Status) withholdReasons() {
	const withheld = "the reason is shown to those who may reload"
	if s.LastReload != nil && s.LastReload.Error != "" {
		s.LastReload = &LastReload{Time: s.LastReload.Time, Error: withheld}
	}
	for i := range s.RefusedFiles {
		s.RefusedFiles[i].Error = withheld
	}
}

func (rt router) serveStatus(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	seesStorage := require(ctx, rt.Auth.Authorizer, toReadMetrics) == nil
	if seesStorage && r.URL.Query().Has(MeasureParameter) && rt.Gate.IsOpen() {
		rt.Space.Measure(ctx)
	}
	status := rt.status(ctx)
	if !seesStorage {
		status.Storage = nil
	}
	status.RefusedFiles = rt.refusedFiles()
	if require(ctx, rt.Auth.Authorizer, toReload) != nil {
		status.withholdReasons()
	}
	writeJSON(w, r, status)
}

func (rt router) status(ctx context.Context) Status {
	status := Status{
		Version:    version.Bulkhead,
		Kubernetes: version.Kubernetes,
		PID:        os.Getpid(),
		Address:    rt.Port.Address,
		Cluster:    rt.Bound.Cluster(),
		State:      "ready",
		Started:    rt.Started,
		Plugins:    rt.Plugins.Status(ctx),
		Degraded:   rt.Flow.Degraded(),
		Status:     rt.Tasks.Status(),
		WaitingFor: rt.waitingFor(ctx),
		Storage:    new(rt.Space.Report()),
		LastReload: rt.Reloads.last.Load(),
	}
	// Storage is first. The others started at once, so their order is chance.
	if len(status.Plugins) > 1 {
		slices.SortFunc(status.Plugins[1:], func(a, b supervisor.Status) int { return strings.Compare(a.Name, b.Name) })
	}
	switch {
	case isClosed(rt.Drain.Draining()):
		status.State = "stopping"
	case !rt.Gate.IsOpen():
		status.State = "starting"
	case !rt.Tasks.Ready() || rt.Plugins.CheckSockets(ctx) != nil ||
		rt.checkPlugins(ctx) != nil || rt.health().CheckStorage(ctx) != nil:
		status.State = "unready"
	case len(status.Degraded) > 0:
		status.State = "degraded"
	}
	return status
}
