package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

type unit string

// Only for perSecond is more better. Milliseconds are one operation's median, seconds a whole load's.
const (
	perSecond    unit = "/s"
	milliseconds unit = " ms"
	seconds      unit = " s"
	mebibytes    unit = " MiB"
)

// sample is one measurement. p99 and cpu are milliseconds for an operation, and 0 where there is none.
type sample struct {
	workload        string
	unit            unit
	value, p99, cpu float64
}

// report keeps workloads in the order that they first ran.
type report struct {
	sides []server
	rows  []*row
}

type row struct {
	workload string
	unit     unit
	sides    [][]sample
}

func (r *report) add(side int, s sample) {
	index := slices.IndexFunc(r.rows, func(known *row) bool { return known.workload == s.workload })
	if index < 0 {
		index, r.rows = len(r.rows), append(r.rows, &row{workload: s.workload, unit: s.unit, sides: make([][]sample, len(r.sides))})
	}
	r.rows[index].sides[side] = append(r.rows[index].sides[side], s)
}

func (r *report) print(w io.Writer) error {
	var table strings.Builder
	fmt.Fprintf(&table, "| Workload | %s | %s | Times better | p99, ms | Server CPU per operation, ms |\n|---|--:|--:|--:|--:|--:|\n", r.sides[0].name, r.sides[1].name)
	for _, row := range r.rows {
		peer, ours := row.medians(func(s sample) float64 { return s.value })
		ratio := peer / ours
		if row.unit == perSecond {
			ratio = ours / peer
		}
		fmt.Fprintf(&table, "| %s | %s%s | %s%s | %.1f | %s | %s |\n", row.workload, number(peer), row.unit, number(ours), row.unit, ratio,
			pair(row.medians(func(s sample) float64 { return s.p99 })), pair(row.medians(func(s sample) float64 { return s.cpu })))
	}
	_, err := io.WriteString(w, table.String())
	return err
}

func (r *row) medians(of func(sample) float64) (peer, ours float64) {
	return median(r.sides[0], of), median(r.sides[1], of)
}

func median(samples []sample, of func(sample) float64) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func pair(peer, ours float64) string {
	if peer == 0 && ours == 0 {
		return ""
	}
	return number(peer) + " → " + number(ours)
}

// number shows about three significant digits.
func number(value float64) string {
	decimals := 2
	if value >= 100 {
		decimals = 0
	} else if value >= 10 {
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
