package server

import (
	"context"
	"os"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/lifecycle"
	"github.com/bulkhead-project/bulkhead/host/internal/supervisor"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
)

// StatusPath serves a Status. It is authorized like any other non-resource path.
const StatusPath = "/bulkhead/v1/status"

// Status is a snapshot of a running host.
type Status struct {
	Version    string `json:"version"`
	Kubernetes string `json:"kubernetes"`
	PID        int    `json:"pid"`
	Address    string `json:"address"`
	// State is starting, ready, unready or stopping.
	State   string              `json:"state"`
	Started time.Time           `json:"started"`
	Plugins []supervisor.Status `json:"plugins"`
	lifecycle.Status
}

func (h *host) status(ctx context.Context) Status {
	status := Status{
		Version:    version.Bulkhead,
		Kubernetes: version.Kubernetes,
		PID:        os.Getpid(),
		Address:    h.address,
		State:      "ready",
		Started:    h.started,
		Plugins:    h.plugins.Status(ctx),
		Status:     h.tasks.Status(),
	}
	switch {
	case isClosed(h.drain.Draining()):
		status.State = "stopping"
	case !h.gate.isOpen():
		status.State = "starting"
	case !h.tasks.Ready() || h.checkPlugins(ctx) != nil:
		status.State = "unready"
	}
	return status
}
