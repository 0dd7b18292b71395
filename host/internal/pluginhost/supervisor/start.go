package supervisor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// progressBytes is far more than a plugin moves in a minute of answering pings and trying to
// connect, and far less than the slowest disk does.
const progressBytes = 4 << 20

// start takes as long as the plugin needs, since a large store can take any time to open. It gives
// up only when the plugin has made no progress for the length of patience. report is told what a
// slow start is waiting for, and at last "".
func (p *process) start(
	ctx context.Context, request *bulkheadv1.StartRequest, patience time.Duration, report func(string),
) (err error) {
	if request.GetDataDir() != "" {
		if err := atomicfile.MkdirAll(request.GetDataDir(), 0o700); err != nil {
			return fmt.Errorf("cannot make its data folder: %w", err)
		}
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	var following sync.WaitGroup
	following.Go(func() { giveUp(p.followStart(ctx, patience, report)) })
	defer following.Wait()
	defer giveUp(nil)

	began := time.Now()
	if p.declared, err = p.lifecycle.Start(ctx, request); err != nil {
		return fmt.Errorf("failed to start: %w", p.explain(ctx, err))
	}
	p.facts.store.StoreID, p.facts.store.Private = p.declared.GetStoreId(), p.declared.GetPrivate()
	p.facts.startTook = time.Since(began)
	return nil
}

// followStart returns an error once the start has stalled, and nil when ctx ends.
//
// Progress is data that the process has moved, or work that it says goes on elsewhere. CPU time is
// not: a plugin that spins or polls is as stuck as one that sleeps. Like the watchdog, this counts
// only the beats that the host was awake for.
func (p *process) followStart(ctx context.Context, patience time.Duration, report func(string)) error {
	defer report("")
	beat := min(p.timing.beat, patience)
	beats := time.NewTicker(beat)
	defer beats.Stop()
	began, nextLog := time.Now(), p.timing.slow
	first := dataMoved(p.child.pid())
	mark := first
	for stalled := time.Duration(0); stalled < patience; {
		select {
		case <-ctx.Done():
			return nil
		case <-beats.C:
		}
		doing := p.declaredWork(ctx)
		moved := max(dataMoved(p.child.pid()), mark)
		if stalled += beat; moved-mark >= progressBytes || doing != "" {
			mark, stalled = moved, 0
			p.progressed.Store(true)
		}
		if doing == "" && mark > first {
			doing = fmt.Sprintf("loading its data (%d MiB of I/O and memory so far)", (moved-first)>>20)
		} else if doing == "" {
			doing = string(Starting)
		}
		if stalled >= patience/2 {
			doing += fmt.Sprintf(", with no progress for %s of the %s allowed", stalled, patience)
		}
		report(doing)
		if waited := time.Since(began); waited >= nextLog {
			p.logger.Info("plugin is "+doing, "waited", waited.Round(time.Second).String())
			nextLog = waited + 3*p.timing.slow
		}
	}
	return fmt.Errorf("it took more than %s without making progress", patience)
}

// declaredWork asks what the plugin has announced with plugin.Working.
func (p *process) declaredWork(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, p.timing.query)
	defer cancel()
	response, _ := p.lifecycle.Status(ctx, &bulkheadv1.StatusRequest{}) // One that has announced nothing refuses.
	for _, detail := range response.GetDetails() {
		if detail.GetName() == bulkheadv1.StartDetail {
			return detail.GetValue()
		}
	}
	return ""
}

// checkStore runs the first check of a store, which may read all of it.
func (s *Supervisor) checkStore(name string, check func() error) error {
	for _, slot := range s.allSlots() {
		if slot.name == name {
			const doing = "having its store checked"
			slot.reportStart(doing)
			defer slot.reportStart("")
			slow := func() { slot.logger.Info("plugin is " + doing) }
			defer time.AfterFunc(s.timing.slow, slow).Stop()
		}
	}
	return check()
}

func (s *slot) reportStart(doing string) { s.record(func(status *Status) { status.Doing = doing }) }

// startSuccessor has less patience than a restart, since requests may be waiting and a reload can be
// undone. A plugin that is known to start slowly gets more.
func (s *slot) startSuccessor(ctx context.Context, successor *process, spec Spec) error {
	timing := successor.timing
	patience := min(timing.handOver+2*s.acceptedFacts().startTook.Truncate(time.Second), timing.start)
	return successor.start(ctx, s.supervisor.startRequest(spec), patience, s.reportStart)
}
