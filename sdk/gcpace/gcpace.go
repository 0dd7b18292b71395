// Package gcpace fits Go's GC to a server's load. The host uses it, and so does every
// plugin without being asked.
//
// Go's default lets a heap grow by its own size between collections. That is too little for a small
// heap under load, which is then collected dozens of times a second, and too much for a large one.
package gcpace

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A heap is always allowed to grow by leastPercent, or by half that once it is large.
	leastPercent = 50
	largeHeap    = 256 << 20
	// interval is the time between collections that further growth is spent on reaching.
	interval = time.Second
	// After quiet with no collection, that further growth is given back to the system.
	quiet = 5 * time.Second
	// smallHeap is the runtime's floor for its goal at 100%, which the percentage scales too.
	smallHeap = 4 << 20
)

// Start paces the GC until the process ends, allowing a busy heap up to headroom bytes of
// garbage. Call it once. It does nothing if the operator has set GOGC.
func Start(headroom uint64) {
	if os.Getenv("GOGC") == "" {
		go pace(headroom)
	}
}

func pace(headroom uint64) {
	collected := make(chan struct{}, 1)
	notify(collected)
	before, current := read(), 0
	idle := time.NewTimer(quiet)
	for {
		select {
		case <-collected:
			now := read()
			if next := percent(before, now, headroom); next != current {
				current = next
				debug.SetGCPercent(next)
			}
			before = now
			if current > leastPercent {
				idle.Reset(quiet)
			}
		case <-idle.C:
			current = least(before)
			debug.SetGCPercent(current)
			debug.FreeOSMemory()
		}
	}
}

// notify signals after each collection, by leaving an object behind for it to find.
func notify(collected chan<- struct{}) {
	runtime.AddCleanup(new(*byte), func(struct{}) {
		select {
		case collected <- struct{}{}:
		default:
		}
		notify(collected)
	}, struct{}{})
}

type reading struct {
	at              time.Time
	live, allocated uint64
}

func read() reading {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return reading{at: time.Now(), live: samples[0].Value.Uint64(), allocated: samples[1].Value.Uint64()}
}

// percent is the GOGC that leaves room for an interval of garbage, at the rate between two
// readings. It moves in steps, since each change stops the world.
func percent(before, now reading, headroom uint64) int {
	const step = 25
	elapsed := max(now.at.Sub(before.at), time.Millisecond)
	room := min(float64(now.allocated-before.allocated)*float64(interval)/float64(elapsed), float64(headroom))
	return max(int(100*room/float64(max(now.live, smallHeap)))/step*step, least(now))
}

func least(now reading) int {
	if now.live > largeHeap {
		return leastPercent / 2
	}
	return leastPercent
}
