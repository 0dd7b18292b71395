package main

import (
	"strings"
	"testing"
)

func TestOnlyALeakFailsTheSoak(t *testing.T) {
	const readings = 84
	sawtooth := func(i int) float64 { return 150 + float64(i%7)*5 }
	steady := func(int) float64 { return 40 }
	burst := func(i int) float64 {
		if i > readings-5 {
			return 400
		}
		return 40
	}
	for name, c := range map[string]struct {
		memory, goroutines, descriptors func(reading int) float64
		want                            string
	}{
		"a sawtooth and bursts":            {sawtooth, burst, burst, ""},
		"falling memory":                   {func(i int) float64 { return sawtooth(i) - float64(i) }, steady, steady, ""},
		"a leak smaller than the sawtooth": {func(i int) float64 { return sawtooth(i) + float64(i)/4 }, steady, steady, "memory of cacher"},
		"a goroutine every fourth reading": {sawtooth, func(i int) float64 { return float64(40 + i/4) }, steady, "goroutines of cacher"},
		"a descriptor every twelfth":       {sawtooth, steady, func(i int) float64 { return float64(40 + i/12) }, "file descriptors of cacher"},
	} {
		var series []vitals
		for i := range readings {
			beside := func(value float64) shares { return shares{{hostProcess, 5000}, {"cacher", value}} }
			series = append(series, vitals{beside(c.memory(i)), beside(c.goroutines(i)), beside(c.descriptors(i))})
		}
		var found findings
		found.trendTable(series)
		if got := strings.Join(found.broken, "; "); got != c.want {
			t.Errorf("%s: out of bounds are %q, want %q", name, got, c.want)
		}
	}
}

func TestCostMayGrowNoFasterThanTheWork(t *testing.T) {
	small, large := &server{}, &server{}
	var measured results
	for w, growth := range map[workload]float64{coldJSON: 10, restartReady: 100, writeLatency: 1.1, repeatedJSON: 12} {
		measured.add(small, sample{workload: w, value: 2})
		measured.add(large, sample{workload: w, value: 2 * growth})
	}
	var found findings
	found.addGrowth(measured, small, large)
	if got := strings.Join(found.broken, "; "); got != restartReady.name {
		t.Errorf("out of bounds are %q", got)
	}
}
