package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/test/faults/checks"
	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/faults/traffic"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	// timeout bounds every wait. Only a failing run spends it.
	timeout = 90 * time.Second
	poll    = 20 * time.Millisecond
	// defaultRetention is every storage plugin's default compactionInterval.
	defaultRetention = 5 * time.Minute
)

// run is one fault on one fresh set-up.
type run struct {
	*testing.T
	cluster  *setups.Cluster
	traffic  *traffic.Traffic
	recorder *history.Recorder
	random   *rand.Rand
	// victim is the host that a fault strikes, unless it strikes all.
	victim *setups.Host
}

func execute(t *testing.T, setup setups.Setup, fault fault, seed uint64) history.Figures {
	var options setups.Options
	if fault.options != nil {
		options = fault.options(setup.Store)
	}
	defer func() {
		if t.Failed() {
			t.Logf("to take the same steps again: make test-faults SEED=%d SETUP=%s FAULT=%s", seed, setup.Name, fault.name)
		}
	}()
	r := newRun(t, setup, options, seed)
	defer func() {
		if t.Failed() {
			r.save(fmt.Sprintf("%s-%s-%d", setup.Name, fault.name, seed))
		}
	}()
	r.drive(fault)
	figures := r.recorder.History().Figures()
	t.Logf("%+v", figures)
	return figures
}

func newRun(t *testing.T, setup setups.Setup, options setups.Options, seed uint64) *run {
	r := &run{T: t, random: rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(t.Name())))))}
	r.cluster = setup.Start(t, options)
	r.victim = r.cluster.Hosts[r.random.IntN(setup.Hosts)]
	r.recorder = history.NewRecorder(setup.Hosts, cmp.Or(options.Retention, defaultRetention))
	return r
}

// startTraffic returns the context that bounds the clients.
func (r *run) startTraffic() context.Context {
	var endpoints []harness.Endpoint
	for _, host := range r.cluster.Hosts {
		endpoints = append(endpoints, host.Endpoint)
	}
	ctx, cancel := context.WithTimeout(r.Context(), 4*timeout)
	r.Cleanup(cancel)
	var err error
	r.traffic, err = traffic.Start(ctx, endpoints, r.recorder, rand.New(rand.NewPCG(r.random.Uint64(), 0)))
	r.must(err)
	return ctx
}

func (r *run) drive(fault fault) {
	ctx := r.startTraffic()
	// If a wait fails, the checkers may still say why.
	defer r.judge()
	finished := false
	defer func() {
		if !finished { // Closing then cuts requests off.
			defer r.recorder.Outage(history.FailsRequests, r.everyHost()...)()
		}
		r.traffic.Close()
	}()

	r.awaitWrites(r.everyHost()...)
	fault.strike(r)
	r.awaitReady(r.everyHost()...)
	r.await("the traffic is enough", func(context.Context) error { return checks.Enough(r.recorder.History()) })
	finishing, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	r.must(r.traffic.Finish(finishing))
	finished = true
}

func (r *run) judge() {
	recorded := r.recorder.History()
	for _, checker := range checks.All {
		if err := checker.Check(recorded); err != nil {
			r.Errorf("%s: %v", checker.Name, err)
		}
	}
}

func (r *run) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// await polls until holds gives no error.
func (r *run) await(what string, holds func(context.Context) error) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	var last error
	for ctx.Err() == nil {
		began := time.Now()
		err := holds(ctx)
		if err == nil {
			return
		} else if last == nil || ctx.Err() == nil {
			last = err
		}
		time.Sleep(poll + min(3*time.Since(began), 10*poll)) // Polling must not crowd a slow machine.
	}
	r.Fatalf("waiting until %s: %v", what, last)
}

// awaitOperations waits for so many that were called from now on, and match.
func (r *run) awaitOperations(what string, least int, matches func(history.Operation) bool) {
	r.Helper()
	since := r.recorder.Now()
	r.await(what, func(context.Context) error {
		if got := r.recorder.History().Count(func(o history.Operation) bool { return o.Call >= since && matches(o) }); got < least {
			return fmt.Errorf("got %d of %d", got, least)
		}
		return nil
	})
}

// awaitWrites waits until each of the hosts has acknowledged new writes.
func (r *run) awaitWrites(hosts ...int) {
	r.Helper()
	for _, host := range hosts {
		r.awaitOperations(fmt.Sprintf("host %d takes writes", host), 3, func(o history.Operation) bool { return o.Host == host && o.Acknowledged() })
	}
}

func (r *run) awaitReady(hosts ...int) {
	r.Helper()
	for _, host := range hosts {
		r.await(fmt.Sprintf("host %d is ready", host), func(ctx context.Context) error {
			report, err := r.cluster.Hosts[host].Readiness(ctx)
			if err != nil || strings.Contains(report, "degraded") {
				return errors.Join(err, errors.New(report))
			}
			return nil
		})
	}
}

// awaitReport waits until the host's /readyz?verbose has text in it, and returns whether it was ready then.
func (r *run) awaitReport(host *setups.Host, text string) (ready bool) {
	r.Helper()
	r.await(fmt.Sprintf("host %d reports %q", host.Index, text), func(ctx context.Context) error {
		report, err := host.Readiness(ctx)
		if ready = err == nil; !strings.Contains(report, text) {
			return errors.Join(err, errors.New(report))
		}
		return nil
	})
	return ready
}

func (r *run) awaitUnready(host *setups.Host) {
	r.Helper()
	if r.awaitReport(host, "[-]etcd failed") {
		r.Errorf("host %d is ready without storage", host.Index)
	}
	if err := host.Liveness(r.Context()); err != nil {
		r.Errorf("host %d asks for a restart, which would not bring storage back: %v", host.Index, err)
	}
}

func (r *run) everyHost() []int {
	var hosts []int
	for _, host := range r.cluster.Hosts {
		hosts = append(hosts, host.Index)
	}
	return hosts
}

func (r *run) bystanders() []int {
	return slices.DeleteFunc(r.everyHost(), func(host int) bool { return host == r.victim.Index })
}

// disrupt runs a fault that may fail any request to the hosts, until they take writes again.
func (r *run) disrupt(hosts []int, strike func()) {
	r.Helper()
	defer r.recorder.Outage(history.FailsRequests, hosts...)()
	relax := r.traffic.Hurry(hosts...)
	strike()
	relax()
	r.awaitReady(hosts...)
	r.awaitWrites(hosts...)
}
