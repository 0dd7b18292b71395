// Package traffic is the clients of a run. They are not administrators, so RBAC and flow control apply to them.
package traffic

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	// Every client takes a step on the same beat, so that their requests overlap though they are few.
	beat         = 80 * time.Millisecond
	longestPause = time.Second
	// These are divided among the hosts.
	writers, serviceWriters, readers = 6, 4, 4

	// A client waits longer than the server's own timeout, unless it is hurried.
	usualTimeout, hurriedTimeout = 70 * time.Second, time.Second
	// surgeClients take no pauses, so each stops after surgeSteps.
	surgeClients, surgeSteps = 8, 100
)

// Traffic is the running clients. Its methods are for one goroutine.
type Traffic struct {
	hosts    []harness.Endpoint
	recorder *history.Recorder
	random   *rand.Rand

	// ctx ends requests and watches. working ends first, and only keeps new steps from starting.
	ctx, working      context.Context
	end, stopWorking  context.CancelFunc
	workers, watchers sync.WaitGroup
	followers         []*watcher

	clients, tokens atomic.Int64
	timeout         []atomic.Int64
	// written passes the key of an acknowledged write to a reader that waits for one.
	written chan string
}

// Start runs clients against every host until Close.
func Start(ctx context.Context, hosts []harness.Endpoint, recorder *history.Recorder, random *rand.Rand) (*Traffic, error) {
	if err := grant(ctx, hosts); err != nil {
		return nil, err
	}
	t := &Traffic{hosts: hosts, recorder: recorder, random: random, timeout: make([]atomic.Int64, len(hosts)), written: make(chan string)}
	t.ctx, t.end = context.WithCancel(ctx)
	t.working, t.stopWorking = context.WithCancel(t.ctx)
	for host := range hosts {
		t.timeout[host].Store(int64(usualTimeout))
	}
	first := t.Client(0).CreateAccount(history.Accounts+"/first", 0)
	if !first.Acknowledged() {
		t.end()
		return nil, fmt.Errorf("the first write failed: %s", first.Error)
	}
	t.roam(history.Accounts, first.Revision, 10, t.fork())
	t.roam(history.Services, first.Revision, math.MaxInt, t.fork())
	t.roam(anyAccount(random), first.Revision, math.MaxInt, t.fork())
	for host := range hosts {
		t.follow(host, history.Accounts, first.Revision, nil)
		t.follow(host, history.Services, first.Revision, nil)
	}
	t.work(Writes, writers, true)
	t.work(ServiceWrites, serviceWriters, false) // Theirs are the slowest steps, which a run waits for.
	t.work(Reads, readers, true)
	return t, nil
}

func (t *Traffic) fork() *rand.Rand { return rand.New(rand.NewPCG(t.random.Uint64(), 0)) }

func (t *Traffic) work(mix Mix, count int, yields bool) {
	for i := range count {
		client, random := t.Client(i%len(t.hosts)), t.fork()
		t.workers.Go(func() {
			var took, pause time.Duration
			for retry.Sleep(t.working, pause) && retry.Sleep(t.working, beat-t.recorder.Now()%beat) {
				began, before := time.Now(), took
				t.step(mix, client, random)
				// Two slow steps in a row mean a crowded machine, where more load only slows the run.
				took, pause = time.Since(began), 0
				if slow := min(took, before); yields && slow > beat {
					pause = min(4*slow, longestPause)
				}
			}
		})
	}
}

func (t *Traffic) step(mix Mix, client *Client, random *rand.Rand) {
	if o := mix(client, random); o.Acknowledged() {
		select {
		case t.written <- o.Key:
		default:
		}
	}
}

// awaitWrite returns the key of the next acknowledged write, or nothing if none comes soon.
func (t *Traffic) awaitWrite() string {
	select {
	case key := <-t.written:
		return key
	case <-time.After(beat / 2):
		return ""
	}
}

// Surge crowds a host with requests, and returns in their midst, so that a fault finds some in
// flight. The result lets the surge die away.
func (t *Traffic) Surge(host int, mix Mix) (ebb func()) {
	surging, ebb := context.WithCancel(t.working)
	steps := make(chan struct{}, surgeClients*surgeSteps)
	for range surgeClients {
		client, random := t.Client(host), t.fork()
		t.workers.Go(func() {
			for i := 0; i < surgeSteps && surging.Err() == nil; i++ {
				t.step(mix, client, random)
				steps <- struct{}{}
			}
		})
	}
	for range 2*surgeClients + t.random.IntN(2*surgeClients) {
		select {
		case <-steps:
		case <-surging.Done():
		}
	}
	return ebb
}

// Hurry makes the hosts' clients give up on requests soon, so that what they abandoned races with
// what they send next. The result ends that.
func (t *Traffic) Hurry(hosts ...int) (relax func()) {
	set := func(timeout time.Duration) {
		for _, host := range hosts {
			t.timeout[host].Store(int64(timeout))
		}
	}
	set(hurriedTimeout)
	return func() { set(usualTimeout) }
}

// Stall adds a watcher of accounts that reads nothing until the result is called.
func (t *Traffic) Stall(host int, after int64) (resume func()) {
	stalled := make(chan struct{})
	t.follow(host, history.Accounts, after, stalled)
	return func() { close(stalled) }
}

// Close ends all clients.
func (t *Traffic) Close() {
	t.end()
	t.workers.Wait()
	t.watchers.Wait()
}
