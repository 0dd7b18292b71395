package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	concurrentLists = 10
	// listMemoryPercent is the most that those lists may add to the server's memory.
	listMemoryPercent = 20
	// restBeforeLists lets the server give back what earlier lists left, which would flatter the figure.
	restBeforeLists = 10 * time.Second

	watchesPerConnection = 100
	// These allow for the server's own background work, and for the 64 idle workers that a plugin
	// keeps after a burst. They are less than a leak of one for each connection.
	spareGoroutines  = 64 + 10
	spareDescriptors = 3
	settleLimit      = time.Minute
)

// concurrentLists samples the server's memory while full lists run, half as JSON and half as protobuf.
func (g *growth) concurrentLists() error {
	time.Sleep(time.Duration(float64(restBeforeLists) * min(1, g.scale)))
	before, err := g.server.each(process.memory)
	if err != nil {
		return err
	}
	lists := g.requests(workload{name: "Concurrent lists"}, concurrentLists, concurrentLists, func(index int) request {
		return listPods("", []string{asJSON, asProtobuf}[index%2], g.pods)
	})
	done, began := make(chan error, 1), time.Now()
	go func() {
		_, err := lists.run(g.ctx)
		done <- err
	}()
	peak := before
	for running := true; running; {
		select {
		case err = <-done:
			running = false
		case <-time.After(200 * time.Millisecond):
		}
		now, readErr := g.server.each(process.memory)
		if err := errors.Join(err, readErr); err != nil {
			return err
		}
		if now.total() > peak.total() {
			peak = now
		}
	}
	t := newTable(fmt.Sprintf("%d lists of %d Pods at once, in %s s", concurrentLists, g.pods, number(time.Since(began).Seconds())), "Before, MiB", "At the peak, MiB", "Added", "Under")
	for _, share := range before {
		t.add(share.process, number(share.value), number(peak.of(share.process)), "", "")
	}
	added := 100 * (peak.total()/before.total() - 1)
	t.add("All processes", number(before.total()), number(peak.total()),
		g.found.cost("memory under concurrent lists", number(added)+"%", added >= listMemoryPercent), fmt.Sprint(listMemoryPercent, "%"))
	g.found.add(t.String())
	return nil
}

// connections remembers what it dials, so that all can be cut at once.
type connections struct {
	mutex sync.Mutex
	open  []net.Conn
}

func (c *connections) dial(ctx context.Context, network, address string) (net.Conn, error) {
	connection, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.open = append(c.open, connection)
	}
	return connection, err
}

func (c *connections) cut() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, connection := range c.open {
		_ = connection.Close() // It may be closed already.
	}
}

// watchCrowd opens many watches, sends all an event, and cuts their connections with no goodbye.
func (g *growth) watchCrowd() error {
	base, err := g.server.vitals(g.ctx)
	if err != nil {
		return err
	}
	var crowd connections
	defer crowd.cut()
	began := time.Now()
	watches, err := g.openWatches(g.scaled(10_000), &crowd)
	if err != nil {
		return err
	}
	connecting := time.Since(began)

	began = time.Now()
	if err := g.client.check(g.ctx, postConfigMap(0)); err != nil {
		return err
	}
	var readers errgroup.Group
	for _, watch := range watches {
		readers.Go(func() error { return awaitEvents(watch, "ADDED", 1) })
	}
	if err := readers.Wait(); err != nil {
		return err
	}
	delivering := time.Since(began)
	open, err := g.server.vitals(g.ctx)
	if err != nil {
		return err
	}

	began = time.Now()
	crowd.cut()
	after := open
	for settled := false; !settled && time.Since(began) < settleLimit; {
		time.Sleep(250 * time.Millisecond)
		if after, err = g.server.vitals(g.ctx); err != nil {
			return err
		}
		var look findings
		look.crowdTable(base, open, after)
		settled = len(look.broken) == 0
	}
	g.found.add(fmt.Sprintf("%d watches connected in %s s, and all had an event %s s after its write began. They were cut together, and the last figures are from %s s later.\n\n%s",
		len(watches), number(connecting.Seconds()), number(delivering.Seconds()), number(time.Since(began).Seconds()), g.found.crowdTable(base, open, after)))
	return g.client.check(g.ctx, readPod(0))
}

func (g *growth) openWatches(count int, crowd *connections) ([]io.Reader, error) {
	watches := make([]io.Reader, count)
	// The selector keeps out the ConfigMap that the controllers publish.
	watch := request{method: http.MethodGet, path: configMaps + "?watch=true&resourceVersion=0&fieldSelector=metadata.name%3Dmap-0", media: asProtobuf}
	_, err := load{workload{name: "Open watches"}, manyClients, (count-1)/watchesPerConnection + 1, func(_ context.Context, connection int) error {
		c, err := connect(g.client.endpoint, g.client.token, crowd.dial)
		if err != nil {
			return err
		}
		for index := connection * watchesPerConnection; index < min(count, (connection+1)*watchesPerConnection); index++ {
			response, err := c.open(g.ctx, watch)
			if err != nil {
				return err
			}
			context.AfterFunc(g.ctx, func() { _ = response.Body.Close() })
			watches[index] = response.Body
		}
		return nil
	}}.run(g.ctx)
	return watches, err
}

func (f *findings) crowdTable(base, open, after vitals) *table {
	t := newTable("Before → with the watches → after", "Goroutines", "File descriptors", "Memory, MiB")
	for _, share := range base.memory {
		name := share.process
		course := func(base, open, after shares) string {
			return fmt.Sprintf("%.0f → %.0f → %.0f", base.of(name), open.of(name), after.of(name))
		}
		t.add(name,
			f.count("goroutines of "+name+" after the watches", course(base.goroutines, open.goroutines, after.goroutines),
				after.goroutines.of(name) > base.goroutines.of(name)+spareGoroutines),
			f.count("file descriptors of "+name+" after the watches", course(base.descriptors, open.descriptors, after.descriptors),
				after.descriptors.of(name) > base.descriptors.of(name)+spareDescriptors),
			course(base.memory, open.memory, after.memory))
	}
	return t
}
