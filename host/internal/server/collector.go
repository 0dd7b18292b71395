package server

import (
	"os"
	"runtime/debug"
)

// startGCPercent lets a first start, which begins with a tiny heap and makes much garbage, get by
// with one or two collections.
const startGCPercent = 400

// relaxCollector trades memory for time until restore is called, which gives that memory back. An
// operator's own GOGC is left alone.
func relaxCollector() (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	usual := debug.SetGCPercent(startGCPercent)
	return func() {
		debug.SetGCPercent(usual)
		debug.FreeOSMemory()
	}
}
