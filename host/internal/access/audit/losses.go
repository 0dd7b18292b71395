package audit

import (
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
)

// losses counts the events that were not written, and logs when a run of them begins and ends.
type losses struct {
	logger     hclog.Logger
	total, run atomic.Uint64
}

// note takes the outcome of one event.
func (l *losses) note(path string, err error) {
	if err == nil {
		if lost := l.run.Swap(0); lost > 0 {
			l.logger.Warn("writing the audit log again", "lost", lost)
		}
		return
	}
	l.total.Add(1)
	if l.run.Add(1) == 1 {
		l.logger.Error("cannot write the audit log; events are being lost", "file", path, "error", err)
	}
}
