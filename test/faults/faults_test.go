// Package faults strikes real deployments while clients record what they see, and checks the record
// against the promises of docs/design/guarantees.md.
package faults

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/faults/setups"
)

var (
	all  = flag.Bool("all", false, "strike every set-up with every fault that applies, and print the figures")
	seed = flag.Uint64("seed", 0, "decides the clients' steps and the victims; 0 means 1, or with -all a random one")
)

// fault is one thing that goes wrong. Its strike also repairs whatever does not repair itself.
type fault struct {
	name   string
	strike func(*run)
	// stores are those that it applies to, and nil means all.
	stores []setups.Store
	// options, if set, prepares the set-up.
	options func(setups.Store) setups.Options
}

func faults() []fault {
	var list []fault
	for _, sort := range []struct {
		prefix string
		strike func(*run, string)
	}{{"kill-", killPlugin}, {"freeze-", freezePlugin}, {"crash-loop-", crashLoop}} {
		for _, plugin := range setups.Plugins {
			list = append(list, fault{name: sort.prefix + plugin, strike: func(r *run) { sort.strike(r, plugin) }})
		}
	}
	etcd, postgres := []setups.Store{setups.EtcdCluster}, []setups.Store{setups.Postgres}
	external := slices.Concat(etcd, postgres)
	return append(list,
		fault{name: "kill-host", strike: killHost},
		fault{name: "freeze-host", strike: freezeHost},
		fault{name: "rolling-restart", strike: rollingRestart, stores: external},
		fault{name: "reloads", strike: reloads},
		fault{name: "kill-leader", strike: killLeader, stores: etcd},
		fault{name: "freeze-leader", strike: freezeLeader, stores: etcd},
		fault{name: "lose-quorum", strike: loseQuorum, stores: etcd},
		fault{name: "restart-database", strike: restartDatabase, stores: external},
		fault{name: "crash-database", strike: crashDatabase, stores: postgres},
		fault{name: "cut-link", strike: cutLink, stores: external},
		fault{name: "break-link", strike: breakLink, stores: external},
		fault{name: "slow-link", strike: slowLink, stores: external},
		fault{name: "lost-store", strike: loseStore},
		fault{name: "foreign-store", strike: offerForeignStore},
		fault{name: "migrated-store", strike: migrateUnderHosts, stores: external, options: forgettingHistory},
		fault{name: "compaction", strike: compactUnderWatcher, options: compactingOften},
		fault{name: "full-store", strike: fillStore, options: smallStore},
		fault{name: "rewind-folder", strike: rewindFolder, stores: []setups.Store{setups.EmbeddedEtcd}},
		fault{name: "rewind-snapshot", strike: rewindSnapshot, stores: etcd},
		fault{name: "rewind-bumped", strike: rewindBumped, stores: etcd},
	)
}

// short is what runs without -all.
var short = []string{"embedded/kill-storage", "embedded/kill-cacher", "sqlite/kill-host", "sqlite/kill-allocator", "etcd/kill-leader", "postgres/break-link"}

func TestFaults(t *testing.T) {
	chosen := max(*seed, 1)
	var table figureTable
	if *all {
		if *seed == 0 {
			chosen = 1 + rand.Uint64N(1e9)
		}
		t.Cleanup(func() { table.print(chosen) })
	}
	for _, setup := range setups.All {
		t.Run(setup.Name, func(t *testing.T) {
			t.Parallel()
			for _, fault := range faults() {
				applies := fault.stores == nil || slices.Contains(fault.stores, setup.Store)
				if applies && (*all || slices.Contains(short, setup.Name+"/"+fault.name)) {
					t.Run(fault.name, func(t *testing.T) { table.add(fault.name, execute(t, setup, fault, chosen)) })
				}
			}
		})
	}
	t.Cleanup(func() {
		if *all && len(table.byFault) == 0 && !t.Failed() {
			t.Error("no run was made: the names of the set-ups and faults are in test/faults/README.md")
		}
	})
}
