package priority

import "time"

const (
	longestRetryAfter = 32 * time.Second
	// heavyRefusals a second mean that clients are coming back too soon.
	heavyRefusals = 3
)

// pressure chooses a level's Retry-After. Over each span of that length, it doubles if refusals
// were heavy, and falls by a second for each second that passed if they were rare.
type pressure struct {
	retryAfter time.Duration
	since      time.Time
	refusals   int
}

func (p *pressure) refuse(now time.Time) time.Duration {
	if elapsed := now.Sub(p.since); elapsed >= p.retryAfter {
		switch rate := float64(p.refusals) / elapsed.Seconds(); {
		case rate < 1 || elapsed >= 2*p.retryAfter:
			p.retryAfter = max(p.retryAfter-elapsed.Truncate(time.Second), time.Second)
		case rate >= heavyRefusals:
			p.retryAfter = min(2*p.retryAfter, longestRetryAfter)
		}
		p.since, p.refusals = now, 0
	}
	p.refusals++
	return p.retryAfter
}
