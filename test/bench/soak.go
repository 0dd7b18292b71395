package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	fullSoak = 10 * time.Minute
	// The first 30% of a soak are its warm-up.
	soakReadings, warmUpReadings = 120, 36
	// shortestReadingGap leaves a short soak with fewer readings, since each is work for the server.
	shortestReadingGap = 2 * time.Second
)

// soakSettings make history and Events, which by default grow for 10 minutes and for an hour, level
// off within the warm-up. The cacher's window of 75 s does so as it is.
var soakSettings = []string{"plugins.storage.config.compactionInterval=30s", "eventTTL=30s", "plugins.allocator.config.repairInterval=30s"}

func soak(ctx context.Context, o options) (err error) {
	server, err := launcher(harness.Options{Controllers: true, Set: soakSettings})()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.close()) }()
	c, err := newClient(ctx, server)
	if err != nil {
		return err
	}
	mix, err := newTraffic(ctx, c)
	if err != nil {
		return err
	}
	cpuBefore, err := server.each(process.cpu)
	if err != nil {
		return err
	}
	began := time.Now()
	running, stop := context.WithCancelCause(ctx)
	wait := mix.start(running, stop)
	series, err := observe(running, server, o.duration)
	stop(nil)
	wait()
	elapsed := time.Since(began)
	cpuAfter, cpuErr := server.each(process.cpu)
	if err := errors.Join(err, cpuErr); err != nil {
		return err
	}

	found := findings{trial: o.duration < fullSoak}
	found.add(found.trendTable(series[len(series)*warmUpReadings/soakReadings:]).String())
	found.add(found.trafficTable(mix, elapsed).String())
	found.add(fmt.Sprintf("The server used %s cores for %s, with %s. After a warm-up of 30%%, a figure is flat if its median over the last third "+
		"exceeds that over the first by at most %g%% and %g MiB, %g goroutines, or %g file descriptors.\n",
		number((cpuAfter.total()-cpuBefore.total())/millis(elapsed)), o.duration, strings.Join(soakSettings, ", "),
		100*memoryAllowance.fraction, memoryAllowance.amount, goroutineAllowance.amount, descriptorAllowance.amount))
	return found.print()
}

func observe(ctx context.Context, server *instance, duration time.Duration) (series []vitals, err error) {
	began, ticks := time.Now(), time.Tick(max(shortestReadingGap, duration/soakReadings))
	for time.Since(began) < duration {
		select {
		case <-ticks:
		case <-ctx.Done():
		}
		now, err := server.vitals(ctx)
		if err != nil {
			return nil, errors.Join(context.Cause(ctx), err)
		}
		series = append(series, now)
		line := fmt.Sprintf("%4.0f s, MiB/goroutines/descriptors:", time.Since(began).Seconds())
		for _, share := range now.memory {
			line += fmt.Sprintf(" %s %.1f/%.0f/%.0f", share.process, share.value, now.goroutines.of(share.process), now.descriptors.of(share.process))
		}
		progress("%s", line)
	}
	return series, context.Cause(ctx)
}

// trendTable judges each process alone, so that a large one can't hide a small one's leak.
func (f *findings) trendTable(series []vitals) *table {
	t := newTable("Early → late", "Memory, MiB", "Goroutines", "File descriptors", "Verdict")
	for _, share := range series[0].memory {
		name := share.process
		follow := func(pick func(vitals) shares) trend {
			var readings []float64
			for _, v := range series {
				readings = append(readings, pick(v).of(name))
			}
			return trendOf(readings)
		}
		memory := follow(func(v vitals) shares { return v.memory })
		goroutines := follow(func(v vitals) shares { return v.goroutines })
		descriptors := follow(func(v vitals) shares { return v.descriptors })
		verdict := "flat"
		judge := func(what string, course trend, within allowance) string {
			if !course.flat(within) {
				verdict = "rising"
			}
			return f.cost(what+" of "+name, fmt.Sprintf("%.4g → %.4g", course.early, course.late), !course.flat(within))
		}
		cells := []string{name, judge("memory", memory, memoryAllowance), judge("goroutines", goroutines, goroutineAllowance), judge("file descriptors", descriptors, descriptorAllowance)}
		if f.trial {
			verdict = "too short to tell"
		}
		t.add(append(cells, verdict)...)
	}
	return t
}

// trafficTable fails a soak that was flat for want of work.
func (f *findings) trafficTable(mix traffic, elapsed time.Duration) *table {
	t := newTable("Traffic", "Planned", "Done")
	for _, a := range mix {
		planned := int(elapsed / a.every)
		t.add(a.name, fmt.Sprint(planned), f.count("too little of: "+a.name, fmt.Sprint(a.done), a.done == 0 || !f.trial && a.done < planned*3/4))
	}
	return t
}
