package server

import (
	"context"

	"github.com/bulkhead-project/bulkhead/host/internal/access/audit"
)

func auditLog(h *host) component {
	log := audit.NewLog(h.Logger)
	return component{
		Check: func(_, next *generation) (err error) {
			next.audit.Policy, err = audit.Read(next.settings.Audit)
			return err
		},
		Start: func(context.Context, *generation) error { return h.Metrics.CountAuditLosses(log.Lost) },
		Prepare: func(_ context.Context, _, next *generation) (change, error) {
			next.audit.Sink = log
			return change{Commit: func() { log.Use(next.settings.Audit) }}, audit.Probe(next.settings.Audit)
		},
		Stop: log.Close,
	}
}
