package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/traffic"
)

const (
	replacementLimit = 10 * time.Second
	// The back-off after so many deaths outlasts the 2 s for which requests wait for flow control.
	crashLoopDeaths        = 7
	fewestKills, mostKills = 3, 12
)

// harmOf is what a plugin's death may do to the requests in flight. The others' may do nothing.
var harmOf = map[string]history.Harm{"storage": history.FailsWrites, "allocator": history.FailsServiceWrites}

func (r *run) surgeThrough(plugin string) (ebb func()) {
	mix := map[string]traffic.Mix{"storage": traffic.Appends, "allocator": traffic.ServiceWrites}[plugin]
	if mix == nil {
		mix = traffic.Everything
	}
	return r.traffic.Surge(r.victim.Index, mix)
}

func killPlugin(r *run, plugin string) {
	// A kill of storage proves little until one has caught a patch in the middle.
	proven := func() bool {
		return plugin != "storage" || r.recorder.History().Count(func(o history.Operation) bool {
			return o.Kind == history.Append && o.Outcome == history.Unknown
		}) > 0
	}
	for kills := 0; kills < fewestKills || !proven(); kills++ {
		if kills == mostKills {
			r.Fatalf("none of %d kills left a patch in doubt", kills)
		}
		process := r.process(plugin)
		ebb := r.surgeThrough(plugin)
		r.signal(plugin, process, syscall.SIGKILL, ebb)
		r.awaitSuccessor(plugin, process)
		r.awaitWrites(r.victim.Index)
	}
}

func freezePlugin(r *run, plugin string) {
	process := r.process(plugin)
	ebb := r.surgeThrough(plugin)
	frozen := time.Now()
	r.signal(plugin, process, syscall.SIGSTOP, func() {
		ebb()
		switch plugin {
		case "storage":
			r.awaitUnready(r.victim)
		case "flowcontrol":
			if !r.awaitReport(r.victim, "degraded") {
				r.Error("the host is unready for want of flow control")
			}
		}
	})
	took := r.awaitSuccessor(plugin, process).Sub(frozen).Round(time.Millisecond)
	if r.Logf("replaced after %s", took); took > replacementLimit {
		r.Errorf("the limit is %s", replacementLimit)
	}
}

// crashLoop kills each new process on sight, at whatever point of its start that is.
func crashLoop(r *run, plugin string) {
	var process *os.Process
	for range crashLoopDeaths {
		process = r.process(plugin)
		r.signal(plugin, process, syscall.SIGKILL, func() {})
	}
	r.awaitSuccessor(plugin, process)
}

func (r *run) process(plugin string) (process *os.Process) {
	r.await(plugin+" has a process", func(context.Context) (err error) {
		process, err = r.victim.Process(plugin)
		return err
	})
	return process
}

// signal records an outage that lasts only until the host has reaped the process. A request that
// comes later was never in flight through it, and must wait for the next one.
func (r *run) signal(plugin string, process *os.Process, signal syscall.Signal, meanwhile func()) {
	defer r.recorder.Outage(harmOf[plugin], r.victim.Index)()
	r.must(process.Signal(signal))
	meanwhile()
	for deadline := time.Now().Add(timeout); syscall.Kill(process.Pid, 0) == nil; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("process %d of %s is still there", process.Pid, plugin)
		}
	}
}

// awaitSuccessor returns when the host put it in charge, which on a crowded machine is well before it is seen.
func (r *run) awaitSuccessor(plugin string, gone *os.Process) (since time.Time) {
	r.await(plugin+" is replaced", func(ctx context.Context) error {
		status, err := r.victim.Status(ctx)
		for _, found := range status.Plugins {
			if found.Name == plugin && found.State == "running" && found.PID != gone.Pid {
				since = found.Since
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("the plugins are %v", status.Plugins))
	})
	return since
}
