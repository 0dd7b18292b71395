package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// sample is one measurement. Times for an operation are in milliseconds, and 0 where there is none.
type sample struct {
	workload              workload
	value, p99, clientCPU float64
	operations            int
	// shares is each process's CPU time for an operation or, if there were none, its memory.
	shares shares
}

func sampleValue(s sample) float64 { return s.value }
func sampleP99(s sample) float64   { return s.p99 }

func sampleCPU(s sample) float64 {
	if s.operations == 0 {
		return 0
	}
	return s.shares.total()
}

func (s sample) String() string {
	parts := []string{s.workload.name + ": " + s.workload.show(s.value)}
	if s.p99 > 0 {
		parts = append(parts, "p99 "+number(s.p99)+" ms")
	}
	if s.operations > 0 {
		parts = append(parts, fmt.Sprintf("CPU ms each: client %s, server %s", number(s.clientCPU), number(sampleCPU(s))))
	}
	for _, share := range s.shares {
		if share.value > 0 {
			parts = append(parts, share.process+" "+number(share.value))
		}
	}
	return strings.Join(parts, "; ")
}

// results keeps workloads in the order that they first ran.
type results struct{ rows []row }

type row struct {
	workload workload
	samples  map[*server][]sample
}

func (r *results) add(side *server, s sample) {
	index := slices.IndexFunc(r.rows, func(known row) bool { return known.workload == s.workload })
	if index < 0 {
		index, r.rows = len(r.rows), append(r.rows, row{s.workload, map[*server][]sample{}})
	}
	r.rows[index].samples[side] = append(r.rows[index].samples[side], s)
}

func (r row) median(side *server, of func(sample) float64) float64 {
	var values []float64
	for _, s := range r.samples[side] {
		values = append(values, of(s))
	}
	return median(values)
}

func (r row) show(side *server) string {
	cell := r.workload.show(r.median(side, sampleValue))
	if p99 := r.median(side, sampleP99); p99 > 0 {
		cell += " (p99 " + number(p99) + " ms)"
	}
	return cell
}

// median is 0 for no values.
func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// number shows about three significant digits.
func number(value float64) string {
	decimals := 3
	for _, limit := range []float64{1, 10, 100} {
		if value >= limit || value <= -limit {
			decimals--
		}
	}
	if value == 0 {
		decimals = 0
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// table is Markdown, with all columns but the first set to the right.
type table struct{ strings.Builder }

func newTable(headings ...string) *table {
	t := &table{}
	t.add(headings...)
	t.WriteString("|---|" + strings.Repeat("--:|", len(headings)-1) + "\n")
	return t
}

func (t *table) add(cells ...string) { t.WriteString("| " + strings.Join(cells, " | ") + " |\n") }

// marked flags a cell that falls short.
func marked(cell string, missed bool) string {
	if missed {
		return "**" + cell + " ✗**"
	}
	return cell
}
