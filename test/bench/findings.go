package main

import (
	"errors"
	"fmt"
	"strings"
)

// findings is the outcome of a mode that holds Bulkhead to bounds of its own.
type findings struct {
	sections, broken []string
	// trial is set for a run too small for time and memory to mean anything. Counts still hold.
	trial bool
}

// count marks the cell if its bound is broken, and fails the run.
func (f *findings) count(what, cell string, broken bool) string {
	if broken {
		f.broken = append(f.broken, what)
	}
	return marked(cell, broken)
}

// cost is count for time and memory.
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
		f.sections = append(f.sections, "This run was smaller than the full one, so time and memory were not held to their bounds.\n")
	}
	_, err := fmt.Print(strings.Join(f.sections, "\n"))
	if len(f.broken) > 0 {
		err = errors.Join(err, fmt.Errorf("out of bounds: %s", strings.Join(f.broken, "; ")))
	}
	return err
}
