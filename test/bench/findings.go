package main

import (
	"errors"
	"fmt"
	"strings"
)

// findings is the outcome of a mode that holds Bulkhead to bounds of its own.
type findings struct {
	sections, broken []string
	// trial is set for a run too small for costs and trends to mean anything. Exact counts still hold.
	trial bool
}

// count marks the cell if its bound is broken, and fails the run.
func (f *findings) count(what, cell string, broken bool) string {
	if broken {
		f.broken = append(f.broken, what)
	}
	return marked(cell, broken)
}

// cost is count for a bound that holds only at the full size.
func (f *findings) cost(what, cell string, broken bool) string {
	return f.count(what, cell, broken && !f.trial)
}

func (f *findings) add(section string) {
	progress("%s", section)
	f.sections = append(f.sections, section)
}

// print returns an error that names each broken bound.
func (f *findings) print() error {
	if f.trial {
		f.sections = append(f.sections, "This run was smaller than the full one, so times, memory and trends were not held to their bounds.\n")
	}
	_, err := fmt.Print(strings.Join(f.sections, "\n"))
	if len(f.broken) > 0 {
		err = errors.Join(err, fmt.Errorf("out of bounds: %s", strings.Join(f.broken, "; ")))
	}
	return err
}
