package server

import (
	"os"
	"runtime/debug"

	"github.com/bulkhead-project/bulkhead/sdk/gcpace"
)

const (
	// startGCPercent lets a first start, which begins with a tiny heap and makes much garbage, get by
	// with one or two collections.
	startGCPercent = 400
	// garbageHeadroom is a few hundred writes' worth.
	garbageHeadroom = 128 << 20
)

// relaxCollector trades memory for time until settle is called, which gives that memory back and
// leaves the collector to follow the load. An operator's own GOGC is left alone.
func relaxCollector() (settle func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	usual := debug.SetGCPercent(startGCPercent)
	return func() {
		debug.SetGCPercent(usual)
		debug.FreeOSMemory()
		gcpace.Start(garbageHeadroom)
	}
}
