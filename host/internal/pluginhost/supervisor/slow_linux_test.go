package supervisor

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience is short, and still many times what the probe needs to show progress on a crowded machine.
const patience = 2 * time.Second

func newImpatientRig(t *testing.T) *rig {
	r := newRig(t)
	r.timing.start, r.timing.handOver, r.timing.slow = patience, patience, patience/2
	r.timing.beat, r.timing.frozenBeats = patience/10, 1000
	return r
}

func TestAStartThatMakesProgressIsNotCutOff_Slow(t *testing.T) {
	ways := map[string]func(*rig) error{
		"first start": func(r *rig) error { return r.Start(r.t.Context(), r.spec("a", ".", true)) },
		"restart": func(r *rig) error {
			pid := r.pids()[0]
			err := syscall.Kill(pid, syscall.SIGKILL)
			for now := pid; err == nil && (now == pid || now == 0) && r.t.Context().Err() == nil; now = r.pids()[0] {
				time.Sleep(time.Millisecond)
			}
			return err
		},
		"reload": func(r *rig) error {
			_, err := r.replace(r.spec("a", ".", true))
			return err
		},
	}
	for way, start := range ways {
		for fault, doing := range map[string]string{"load": "loading its data (", "upgrade": "upgrading its tables"} {
			t.Run(way+"/"+fault, func(t *testing.T) {
				t.Parallel()
				r := newImpatientRig(t)
				if way != "first start" {
					r.mustReplace(r.spec("a", "./", false))
				}
				before, cure := r.count("a:start"), r.fault(fault)
				result := make(chan error, 1)
				go func() { result <- start(r) }()
				eventually(t, "the start to begin", func() bool { return r.count("a:start") > before })
				select {
				case err := <-result:
					t.Fatalf("it ended with %v", err)
				case <-time.After(5 * patience / 4):
				}
				eventually(t, "a report", func() bool { return strings.HasPrefix(r.States()[0].String(), "plugin a is "+doing) })
				cure()
				must(t, <-result)
				if got := r.States()[0]; got.State != Running || got.Doing != "" || r.count("a:start") != before+1 {
					t.Errorf("status = %+v after %v", got, r.journal())
				}
				wantText(t, r.log.String(), "a: plugin is ")
			})
		}
	}
}

func TestAStartThatIsStuckIsCutOff_Slow(t *testing.T) {
	for _, faults := range [][]string{{"spin"}, {"load", "stall"}, {"upgrade", "stall"}} {
		t.Run(fmt.Sprint(faults), func(t *testing.T) {
			t.Parallel()
			r := newImpatientRig(t)
			cure := r.fault(faults[0])
			result := make(chan error, 1)
			if len(faults) > 1 {
				r.fault(faults[1])
			}
			go func() { result <- r.Start(t.Context(), probeSpec("a", r.dir)) }()
			if len(faults) > 1 {
				eventually(t, "some progress", func() bool {
					states := r.States()
					return len(states) > 0 && states[0].Doing != "" && !strings.HasPrefix(states[0].Doing, string(Starting))
				})
				cure()
			}
			eventually(t, "the start to be given up", func() bool { return len(result) > 0 })
			wantText(t, fmt.Sprint(<-result), `plugin "a"`, "more than 2s without making progress")
		})
	}
}
