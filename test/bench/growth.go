package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	fewPods    = 15_000
	sizeFactor = 10
	// linear bounds what visits every Pod: the size's factor, and a quarter more for noise.
	linear = sizeFactor * 1.25
	// constant bounds one write, which is the same work at any size, but for deeper trees and a larger heap.
	constant = 2

	growthLimit = 45 * time.Minute
)

// Here a workload's target is the most that it may grow.
var (
	filledMemory  = workload{"filled", "Memory after the creates", mebibytes, linear}
	restartReady  = workload{"ready", "Restart, to ready", seconds, linear}
	restartListed = workload{"listed", "Restart, to the end of the first list from a warm cache", seconds, linear}
	coldJSON      = workload{"list-first", "That list alone, as JSON", seconds, linear}
	repeatedJSON  = workload{"list-json", "The same, repeated", seconds, linear}
	coldProtobuf  = workload{"list-protobuf", "The first list as protobuf", seconds, linear}
	writeLatency  = workload{"patch", "Strategic patch of a Pod, 1 client", milliseconds, constant}
	listedMemory  = workload{"listed-memory", "Memory after the restart, lists and patches", mebibytes, linear}
)

// growth is one Bulkhead that is filled with Pods, and measured on the way.
type growth struct {
	bench
	running *harness.Bulkhead
	pods    int
	found   findings
}

func measureGrowth(ctx context.Context, o options) (err error) {
	ctx, cancel := context.WithTimeout(ctx, growthLimit)
	defer cancel()
	// Ten lists that share a few cores can take longer than the default minute.
	running, err := harness.LaunchBulkhead(harness.Options{Controllers: true, Set: []string{"requestTimeout=10m"}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, running.Close()) }()
	g := &growth{bench: bench{ctx: ctx, scale: o.scale}, running: running, found: findings{trial: o.scale < 1}}
	if g.server, err = instanceOf(running); err != nil {
		return err
	}
	if g.client, err = newClient(ctx, g.server); err != nil {
		return err
	}
	var measured results
	counts := [2]int{g.scaled(fewPods), sizeFactor * g.scaled(fewPods)}
	var sizes [2]*server
	for i, count := range counts {
		sizes[i] = &server{name: fmt.Sprint(count, " Pods")}
		g.record = func(s sample) {
			progress("  %s", s)
			measured.add(sizes[i], s)
		}
		if err := g.measureAt(count, o.rounds); err != nil {
			return fmt.Errorf("at %d Pods: %w", count, err)
		}
	}
	g.found.addGrowth(measured, sizes[0], sizes[1])
	if err = g.concurrentLists(); err == nil {
		err = g.watchCrowd()
	}
	return errors.Join(err, g.found.print())
}

func (f *findings) addGrowth(measured results, small, large *server) {
	t := newTable("Measure", small.name, large.name, "Growth", "At most")
	for _, row := range measured.rows {
		w, before, after := row.workload, row.median(small, sampleValue), row.median(large, sampleValue)
		t.add(w.name, row.show(small), row.show(large), f.cost(w.name, number(after/before), after/before > w.target), fmt.Sprint(w.target))
	}
	f.add(t.String())
}

func (g *growth) measureAt(count, rounds int) error {
	progress("filling to %d Pods", count)
	fill := load{createPod, manyClients, count - g.pods, func(ctx context.Context, index int) error { return g.client.check(ctx, postPod(g.pods+index)) }}
	filled, err := g.sample(fill)
	if err != nil {
		return err
	}
	progress("  %s", filled)
	g.pods = count
	if err := g.memory(filledMemory); err != nil {
		return err
	}
	for round := 1; round <= rounds; round++ {
		progress("round %d of %d at %d Pods", round, rounds, count)
		if err := g.restart(); err != nil {
			return err
		}
		patches := g.scaled(1000)
		// The first list is not judged, since the controllers' own may have begun before the cache was warm.
		lists, err := g.storageListsOf(func() error { return g.measure(g.list(repeatedJSON, asJSON), g.list(coldProtobuf, asProtobuf)) })
		if err != nil {
			return err
		}
		g.found.cost(fmt.Sprintf("a list of %d Pods went to storage although the cache was warm", count), "", lists > 0)
		err = g.measure(g.requests(writeLatency, 1, patches, func(index int) request {
			return annotatePod(index*count/patches, fmt.Sprintf("note-%d-%d", count, round))
		}))
		if err == nil {
			err = g.memory(listedMemory)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *growth) list(w workload, media string) load {
	return g.requests(w, 1, 1, func(int) request { return listPods("", media, g.pods) })
}

// restart times a start on the filled store, up to a list that storage has no part in.
func (g *growth) restart() error {
	if err := g.running.Stop(); err != nil {
		return err
	}
	launched := time.Now()
	err := g.running.Start()
	if err == nil {
		g.server, err = instanceOf(g.running)
	}
	if err != nil {
		return err
	}
	g.record(sample{workload: restartReady, value: g.server.readyAt.Sub(launched).Seconds()})

	err = wait.PollUntilContextTimeout(g.ctx, 50*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		cached, err := g.server.metric(ctx, "bulkhead_cacher_objects", `resource="pods"`)
		return int(cached) == g.pods, err
	})
	if err != nil {
		return fmt.Errorf("wait for the cacher to hold every Pod: %w", err)
	}
	err = wait.PollUntilContextTimeout(g.ctx, 50*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		lists, err := g.storageListsOf(func() error { return g.client.check(ctx, listPods("?limit=1", asProtobuf, 1)) })
		return lists == 0, err
	})
	if err != nil {
		return fmt.Errorf("wait for the host to read from the cacher: %w", err)
	}
	listed, err := g.sample(g.list(coldJSON, asJSON))
	if err != nil {
		return err
	}
	g.record(sample{workload: restartListed, value: time.Since(launched).Seconds()})
	g.record(listed)
	return nil
}

// storageListsOf counts the lists of Pods that storage finishes during act.
func (g *growth) storageListsOf(act func() error) (float64, error) {
	count := func() (float64, error) {
		return g.server.metric(g.ctx, "etcd_requests_total", `operation="list"`, `resource="pods"`)
	}
	before, err := count()
	if err == nil {
		err = act()
	}
	after, countErr := count()
	return after - before, errors.Join(err, countErr)
}
