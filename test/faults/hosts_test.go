package faults

import (
	"maps"
	"syscall"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/faults/traffic"
)

func killHost(r *run) {
	for _, mix := range []traffic.Mix{traffic.Appends, traffic.ServiceWrites} {
		ebb := r.traffic.Surge(r.victim.Index, mix)
		r.restart(r.victim, func() {
			r.victim.Kill()
			ebb()
			r.awaitWrites(r.bystanders()...)
		})
	}
}

func rollingRestart(r *run) {
	for _, host := range r.cluster.Hosts {
		r.restart(host, func() { r.must(host.Stop()) })
	}
	if doubts := r.recorder.History().Count(func(o history.Operation) bool { return o.Outcome == history.Unknown && o.Code != 0 }); doubts > 0 {
		r.Errorf("hosts that stopped cleanly answered %d writes with doubt", doubts)
	}
}

func (r *run) restart(host *setups.Host, stop func()) {
	func() {
		defer r.recorder.Outage(history.ClosesConnections, host.Index)()
		stop()
		r.must(host.Start())
	}()
	r.awaitWrites(host.Index)
}

// freezeHost stops a host in the middle of Service writes, for long enough that repair takes back
// their addresses and the other hosts give them out again.
func freezeHost(r *run) {
	ebb := r.traffic.Surge(r.victim.Index, traffic.ServiceWrites)
	r.disrupt([]int{r.victim.Index}, func() {
		r.must(r.victim.Signal(syscall.SIGSTOP))
		ebb()
		probe := r.traffic.Client(r.victim.Index)
		for range 4 { // Each takes as long as a pass of repair, and the third pass frees a value.
			if o := probe.List(history.Accounts); o.Outcome == history.Done {
				r.Fatal("the frozen host has answered")
			}
		}
		r.awaitWrites(r.bystanders()...)
		r.must(r.victim.Signal(syscall.SIGCONT))
	})
}

// reloads replaces every plugin, takes those out that no request needs, and has a reload rejected.
func reloads(r *run) {
	defer r.recorder.Outage(history.Harmless, r.victim.Index)()
	changed := setups.Settings{
		compactionInterval:                         "6m",
		"plugins.cacher.config.windowDuration":     "80s",
		"plugins.allocator.config.repairInterval":  "900ms",
		"plugins.flowcontrol.config.policy":        "max-in-flight",
		"plugins.controllers.config.leaseDuration": "20s",
		"plugins.aggregator.enabled":               "false",
	}
	before, after, err := r.reload(changed)
	r.must(err)
	for _, plugin := range setups.Plugins {
		if after[plugin] == before[plugin] {
			r.Errorf("the reload left %s as it was", plugin)
		}
	}
	before, after, err = r.reload(setups.Settings{"plugins.allocator.config.nodePorts": "none"})
	if err == nil || !maps.Equal(before, after) {
		r.Errorf("a bad reload gave %v, and turned the plugins %v into %v", err, before, after)
	}
	bare := setups.Settings{"plugins.cacher.enabled": "false", "plugins.flowcontrol.enabled": "false", "plugins.controllers.enabled": "false"}
	for _, settings := range []setups.Settings{bare, changed, nil} {
		_, _, err = r.reload(settings)
		r.must(err)
	}
}

// reload returns the plugins' pids before and after.
func (r *run) reload(changes setups.Settings) (before, after map[string]int, outcome error) {
	r.must(r.victim.Configure(changes))
	before, err := r.victim.Serving(r.Context())
	r.must(err)
	ebb := r.traffic.Surge(r.victim.Index, traffic.Everything)
	outcome = r.victim.Reload(r.Context())
	ebb()
	after, err = r.victim.Serving(r.Context())
	r.must(err)
	r.awaitWrites(r.victim.Index)
	return before, after, outcome
}
