package main

import (
	"encoding/xml"
	"flag"
	"strings"
	"testing"
)

func TestReportMarksWhatFallsShort(t *testing.T) {
	r := &report{peer: peer, ours: bulkhead, targets: true}
	add := func(w workload, theirs, theirP99, ours, ourP99 float64) {
		r.add(peer, sample{workload: w, value: theirs, p99: theirP99})
		for _, noise := range []float64{100, 1, 0.5} {
			r.add(bulkhead, sample{workload: w, value: ours * noise, p99: ourP99})
		}
	}
	add(createPod, 400, 200, 1000, 100)
	add(getPodAlone, 2, 5, 1.6, 4)
	add(renewLease, 1000, 50, 2000, 60)
	add(applyPod, 200, 300, 100, 300)
	for _, want := range []string{
		"| 400/s | 1000/s | 2.50 | 2 | 200 → 100 |",
		"| 2.00 ms | 1.60 ms | **1.25 ✗** | 1.5 | 5.00 → 4.00 |",
		"| 2.00 | 1 | **50.0 → 60.0 ✗** |",
		"| **0.500 ✗** | 1 | 300 → 300 |",
		"a missed target (2 of 4) or a p99 that is worse than the peer's (1)",
	} {
		if text := r.markdown(); !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}

	var drawn struct {
		Boxes []struct {
			Class string `xml:"class,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(chart("a <peer>", r.ratios())), &drawn); err != nil {
		t.Fatal(err)
	}
	var bars []string
	for _, box := range drawn.Boxes[len(drawn.Boxes)-len(r.rows):] {
		bars = append(bars, box.Class)
	}
	if got := strings.Join(bars, " "); got != "met missed met missed" {
		t.Errorf("the chart's bars are %s", got)
	}
}

func TestFlagsThatWouldDoNothingAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"-backends -kine":         "-backends does not go with -kine",
		"-backends -chart a.svg":  "-chart does not go with -backends",
		"-only peer -chart a.svg": "-chart needs both sides",
		"-scale NaN":              "-scale above 0",
		"pods":                    `unexpected argument "pods"`,
	} {
		if _, _, err := parse(flag.NewFlagSet("bench", flag.ContinueOnError), strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
