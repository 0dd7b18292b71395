package faults

import (
	"context"
	"slices"
	"syscall"

	"github.com/bulkhead-project/bulkhead/test/faults/traffic"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func (r *run) leaderOf(members harness.EtcdCluster) (leader *harness.Etcd) {
	r.await("etcd has a leader", func(ctx context.Context) (err error) {
		leader, err = members.Leader(ctx)
		return err
	})
	return leader
}

func (r *run) membersBut(left *harness.Etcd) harness.EtcdCluster {
	return slices.DeleteFunc(slices.Clone(r.cluster.Etcd), func(member *harness.Etcd) bool { return member == left })
}

// disruptStore runs begin in the middle of a surge, and finish after it.
func (r *run) disruptStore(begin, finish func()) {
	ebb := r.traffic.Surge(r.victim.Index, traffic.Appends)
	r.disrupt(r.everyHost(), func() {
		begin()
		ebb()
		finish()
	})
}

// killLeader ends the outage while the member is still away: two are enough.
func killLeader(r *run) {
	leader := r.leaderOf(r.cluster.Etcd)
	r.disruptStore(leader.Kill, func() { r.leaderOf(r.membersBut(leader)) })
	r.disrupt(r.everyHost(), func() { r.must(r.cluster.Etcd.Start()) }) // Its return may cause an election.
}

// freezeLeader wakes a member that still takes itself for the leader, with reads waiting for it.
func freezeLeader(r *run) {
	leader := r.leaderOf(r.cluster.Etcd)
	r.disruptStore(func() { r.must(syscall.Kill(leader.PID(), syscall.SIGSTOP)) }, func() {
		r.leaderOf(r.membersBut(leader))
		r.awaitWrites(r.everyHost()...)
		r.must(syscall.Kill(leader.PID(), syscall.SIGCONT))
		r.must(r.cluster.Etcd.Start())
	})
}

// loseQuorum leaves one member, which has all the data and must serve none of it.
func loseQuorum(r *run) {
	survivor := r.cluster.Etcd[r.random.IntN(len(r.cluster.Etcd))]
	r.disruptStore(func() { killAll(r.membersBut(survivor)) }, func() {
		r.awaitUnready(r.victim)
		r.wantNoCurrentRead(r.victim)
		r.must(r.cluster.Etcd.Start())
	})
}

func killAll(members harness.EtcdCluster) {
	for _, member := range members {
		member.Kill()
	}
}

// restartDatabase stops PostgreSQL cleanly, or kills all of etcd.
func restartDatabase(r *run) {
	if postgres := r.cluster.Postgres; postgres != nil {
		r.interruptStore(postgres.Stop, postgres.Resume)
	} else {
		r.interruptStore(func() { killAll(r.cluster.Etcd) }, r.cluster.Etcd.Start)
	}
}

func crashDatabase(r *run) { r.interruptStore(r.cluster.Postgres.Crash, r.cluster.Postgres.Resume) }

func (r *run) interruptStore(stop func(), start func() error) {
	r.disruptStore(stop, func() {
		r.awaitUnready(r.victim)
		r.must(start())
	})
}
