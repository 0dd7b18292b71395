package kube

import (
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// warnAfter keeps routine failures out of the log, such as conflicts and caches that trail.
const warnAfter = 5 * time.Second

// streak paces the tries of something that keeps failing, and warns of it once.
type streak struct {
	pauses retry.Backoff
	began  time.Time
	warned bool
}

// fail logs one more failure, unless logger is nil, and returns the pause before the next try.
func (s *streak) fail(logger hclog.Logger, message string, fields ...any) time.Duration {
	if s.began.IsZero() {
		s.began = time.Now()
	}
	level := hclog.Debug
	if !s.warned && time.Since(s.began) >= warnAfter {
		level, s.warned = hclog.Warn, true
	}
	if logger != nil {
		logger.Log(level, message, fields...)
	}
	return s.pauses.Next()
}
