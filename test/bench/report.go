package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// report compares Bulkhead with a peer. A side that did not run is nil.
type report struct {
	results
	peer, ours, controlled *server
	// targets says that the workloads' targets hold. Otherwise each is 1.
	targets bool
}

func (r *report) sides() []*server {
	return slices.DeleteFunc([]*server{r.peer, r.ours, r.controlled}, func(side *server) bool { return side == nil })
}

// ratio is how many times better than the peer Bulkhead did at a workload.
type ratio struct {
	name          string
	times, target float64
}

func (r ratio) missed() bool { return r.times < r.target }

func (r ratio) showTarget() string { return strconv.FormatFloat(r.target, 'g', -1, 64) }

// ratios has an entry for each row.
func (r *report) ratios() []ratio {
	ratios := make([]ratio, len(r.rows))
	for i, row := range r.rows {
		ratios[i] = ratio{row.workload.name, row.median(r.peer, sampleValue) / row.median(r.ours, sampleValue), 1}
		if row.workload.unit == perSecond {
			ratios[i].times = 1 / ratios[i].times
		}
		if r.targets {
			ratios[i].target = row.workload.target
		}
	}
	return ratios
}

func (r *report) markdown() string {
	var sections []string
	if r.peer != nil && r.ours != nil {
		sections = append(sections, r.comparison())
	} else {
		sections = append(sections, r.sideBySide(r.sides()[0]))
	}
	for _, side := range []*server{r.ours, r.peer} {
		sections = append(sections, r.byProcess(side))
	}
	sections = append(sections, r.controllersCost())
	return strings.Join(slices.DeleteFunc(sections, func(section string) bool { return section == "" }), "\n")
}

func (r *report) comparison() string {
	t := newTable("Workload", r.peer.name, r.ours.name, "Times better", "Target", "p99, ms", "Server CPU per operation, ms")
	missedTargets, worseTails := 0, 0
	for i, ratio := range r.ratios() {
		row := r.rows[i]
		pair := func(of func(sample) float64) string {
			if row.median(r.peer, of) == 0 && row.median(r.ours, of) == 0 {
				return ""
			}
			return number(row.median(r.peer, of)) + " → " + number(row.median(r.ours, of))
		}
		worseTail := row.median(r.ours, sampleP99) > row.median(r.peer, sampleP99)
		t.add(ratio.name, row.workload.show(row.median(r.peer, sampleValue)), row.workload.show(row.median(r.ours, sampleValue)),
			marked(number(ratio.times), ratio.missed()), ratio.showTarget(), marked(pair(sampleP99), worseTail), pair(sampleCPU))
		if ratio.missed() {
			missedTargets++
		}
		if worseTail {
			worseTails++
		}
	}
	return fmt.Sprintf("%s\n✗ marks a missed target (%d of %d) or a p99 that is worse than the peer's (%d).\n", t, missedTargets, len(r.rows), worseTails)
}

// sideBySide has a column for each side.
func (r *results) sideBySide(sides ...*server) string {
	headings := []string{"Workload"}
	for _, side := range sides {
		headings = append(headings, side.name)
	}
	t := newTable(headings...)
	for _, row := range r.rows {
		cells := []string{row.workload.name}
		for _, side := range sides {
			cells = append(cells, row.show(side))
		}
		t.add(cells...)
	}
	return t.String()
}

// byProcess splits a side's CPU time and memory among its processes.
func (r *results) byProcess(side *server) string {
	var t *table
	for _, row := range r.rows {
		if len(row.samples[side]) == 0 || row.samples[side][0].shares == nil {
			continue
		}
		headings, cells := []string{side.name + ": CPU per operation in ms, or memory in MiB"}, []string{row.workload.name}
		for _, share := range row.samples[side][0].shares {
			headings = append(headings, share.process)
			cells = append(cells, number(row.median(side, func(s sample) float64 { return s.shares.of(share.process) })))
		}
		if t == nil {
			t = newTable(append(headings, "The client")...)
		}
		client := ""
		if row.workload.unit != mebibytes {
			client = number(row.median(side, func(s sample) float64 { return s.clientCPU }))
		}
		t.add(append(cells, client)...)
	}
	if t == nil {
		return ""
	}
	return t.String()
}

// controllersCost sets the workloads that ran with the controllers plugin beside the same without it.
func (r *report) controllersCost() string {
	t := newTable("The controllers plugin", "Off", "On", "Of that, its own process")
	var off, on, own float64
	for _, row := range r.rows {
		if len(row.samples[r.controlled]) == 0 {
			continue
		}
		ownShare := row.median(r.controlled, func(s sample) float64 { return s.shares.of("controllers") })
		if w := row.workload; w.unit == mebibytes {
			name := strings.Replace(w.name, "those", "the Pod workloads", 1)
			t.add(name, w.show(row.median(r.ours, sampleValue)), w.show(row.median(r.controlled, sampleValue)), w.show(ownShare))
		}
		toSeconds := float64(row.samples[r.controlled][0].operations) / 1000
		off, on, own = off+row.median(r.ours, sampleCPU)*toSeconds, on+row.median(r.controlled, sampleCPU)*toSeconds, own+ownShare*toSeconds
	}
	if on == 0 {
		return ""
	}
	t.add("Server CPU over the Pod workloads", number(off)+" s", number(on)+" s", number(own)+" s")
	return t.String()
}
