package supervisor

import (
	"context"
	"fmt"
	"time"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// watch kills the process if it stops answering, and returns when it is gone.
//
// Silence is counted in beats that the host itself was awake for, and not by a deadline. A ticker
// drops the ticks that nobody takes, so when the whole machine stalls, or the host alone was
// stopped, that is one beat and no fault of the plugin's. An answer counts however late it is.
func (p *process) watch() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	beats := time.NewTicker(p.timing.beat)
	defer beats.Stop()

	answers := make(chan error, 1)
	asking, silentBeats := false, 0
	for {
		select {
		case <-p.child.exited:
			return
		case err := <-answers:
			asking = false
			if err == nil {
				silentBeats = 0
			}
		case <-beats.C:
			if p.progressed.Swap(false) {
				silentBeats = 0
			}
			if silentBeats == p.timing.frozenBeats {
				p.child.kill(fmt.Errorf("it was killed after %s without an answer",
					time.Duration(silentBeats)*p.timing.beat))
				return
			}
			silentBeats++
			if !asking {
				asking = true
				p.watchdog.Go(func() {
					_, err := p.lifecycle.Ping(ctx, &bulkheadv1.PingRequest{})
					answers <- err
				})
			}
		}
	}
}
