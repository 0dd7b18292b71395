// Package faults strikes real deployments while clients record what they see, and checks the record
// against the promises of docs/design/guarantees.md.
package faults

import (
	"flag"
	"math/rand/v2"
	"slices"
	"sync/atomic"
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

// local are the stores that lie in the data directory.
var local = []setups.Store{setups.EmbeddedEtcd, setups.SQLite}

// drill is a fault that does not fit the usual traffic and checkers, and so judges itself.
type drill struct {
	name   string
	run    func(t *testing.T, setup setups.Setup, seed uint64)
	stores []setups.Store
}

var drills = []drill{
	{"cut-power-in-first-start", cutFirstStart, local},
	{"cut-power-after-commands", cutAfterCommands, local},
	{"cut-power-as-store-ages", cutAgedStore, local},
	{"cut-power-without-store-syncs", skipStoreSyncs, local},
	{"cut-power-without-file-syncs", skipFileSyncs, []setups.Store{setups.SQLite}},
	{"slow-start", startSlowly, local},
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
		fault{name: "cut-power", strike: cutPower, stores: local, options: onDisk},
		fault{name: "empty-tmpdir", strike: emptyTemp, options: ownTemp},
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
		fault{name: "rewind-folder", strike: rewindFolder, stores: []setups.Store{setups.EmbeddedEtcd, setups.SQLite}},
		fault{name: "rewind-snapshot", strike: rewindSnapshot, stores: etcd},
		fault{name: "rewind-bumped", strike: rewindBumped, stores: etcd},
		fault{name: "rewind-file", strike: rewindFile, stores: []setups.Store{setups.SQLite}},
		fault{name: "rewind-failover", strike: rewindFailover, stores: postgres},
		fault{name: "rewind-dump", strike: rewindDump, stores: postgres},
		fault{name: "cut-standby", strike: cutStandby, stores: postgres},
	)
}

// short is what runs without -all.
var short = []string{"embedded/kill-storage", "embedded/kill-cacher", "sqlite/kill-host", "sqlite/kill-allocator", "etcd/kill-leader", "postgres/break-link"}

// shortPower adds the power cuts, and the proofs that each of them can fail.
var shortPower = []string{
	"embedded/cut-power", "embedded/cut-power-in-first-start", "embedded/cut-power-without-store-syncs",
	"sqlite/cut-power", "sqlite/cut-power-after-commands", "sqlite/cut-power-without-store-syncs", "sqlite/cut-power-without-file-syncs",
}

// wanted reports whether a fault for those stores is to strike the set-up.
func wanted(setup setups.Setup, name string, stores []setups.Store) bool {
	applies := stores == nil || slices.Contains(stores, setup.Store)
	return applies && (*all || slices.Contains(slices.Concat(short, shortPower), setup.Name+"/"+name))
}

func TestFaults(t *testing.T) {
	chosen := max(*seed, 1)
	var table figureTable
	var drilled atomic.Bool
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
				if wanted(setup, fault.name, fault.stores) {
					t.Run(fault.name, func(t *testing.T) { table.add(fault.name, execute(t, setup, fault, chosen)) })
				}
			}
			for _, drill := range drills {
				if wanted(setup, drill.name, drill.stores) {
					t.Run(drill.name, func(t *testing.T) {
						drilled.Store(true)
						drill.run(t, setup, chosen)
					})
				}
			}
		})
	}
	t.Cleanup(func() {
		if *all && len(table.byFault) == 0 && !drilled.Load() && !t.Failed() {
			t.Error("no run was made: the names of the set-ups and faults are in test/faults/README.md")
		}
	})
}
