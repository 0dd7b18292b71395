package gcpace

import (
	"os"
	"runtime/debug"
)

// startGCPercent lets a program that begins with a tiny heap and makes much garbage get by with one
// or two collections.
const startGCPercent = 400

// Relax trades memory for time during a start, until settle is called, which gives that memory back
// and calls Start. An operator's own GOGC is left alone.
func Relax(headroom uint64) (settle func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	usual := debug.SetGCPercent(startGCPercent)
	return func() {
		debug.SetGCPercent(usual)
		debug.FreeOSMemory()
		Start(headroom)
	}
}
