// Package bodylimits measures a body before it is decoded. A limit on bytes is not enough: decoders
// recurse, copy what is nested once for each level, and make hundreds of bytes of an empty object.
//
// A body that is merely malformed passes, so that its decoder can say what is wrong.
package bodylimits

import "fmt"

const (
	// maxDepth leaves managedFields and lists ample room below the 10,000 levels that JSON decoders
	// take. An object that was stored deeper could not be read again.
	maxDepth = 1000
	// maxWeight bounds a body's indented form, and the work of decoders that read each level afresh.
	maxWeight  = 128 << 20
	maxObjects = 100_000
	// maxEntries bounds validation, which makes a kilobyte of errors of an empty string.
	maxEntries = 250_000
)

// Excess is the error for a body that is past a limit.
type Excess string

func (e Excess) Error() string { return string(e) }

// size is what a body measures.
type size struct {
	depth, objects int
	// entries counts the commas of JSON, and in protobuf the entries of lists and maps.
	entries int
	// weight counts each byte once for each level that it lies in.
	weight int64
}

func (s *size) enter(depth int)      { s.depth = max(s.depth, depth) }
func (s *size) add(bytes, depth int) { s.weight += int64(bytes) * int64(depth) }

// check passes what is within the limits, or no further past them than was.
func (s *size) check(was size) error {
	switch {
	case s.depth > max(maxDepth, was.depth):
		return Excess(fmt.Sprintf("nesting is limited to %d levels", maxDepth))
	case s.objects > max(maxObjects, was.objects):
		return Excess(fmt.Sprintf("a body is limited to %d nested objects", maxObjects))
	case s.entries > max(maxEntries, was.entries):
		return Excess(fmt.Sprintf("a body is limited to %d entries in its lists and maps", maxEntries))
	case s.weight > max(maxWeight, was.weight):
		return Excess(fmt.Sprintf("too much is nested too deeply: bytes times their depth are limited to %d",
			maxWeight))
	}
	return nil
}
