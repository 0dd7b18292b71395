package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"
)

const (
	// suiteLimit bounds one suite on one server, whatever goes wrong.
	suiteLimit = 15 * time.Minute
	// restBeforeIdle lets the work of a start end before idle memory is read.
	restBeforeIdle = 2 * time.Second
)

func compareWithPeer(ctx context.Context, o options) error {
	return comparePair(ctx, o, &report{peer: peer, ours: bulkhead, controlled: withControllers, targets: true})
}

// comparePair fills the report with the sides that -only leaves it, and prints it.
func comparePair(ctx context.Context, o options, r *report) error {
	switch {
	case o.only == "":
	case o.only == "peer":
		r.ours, r.controlled = nil, nil
	case o.only == "bulkhead":
		r.peer, r.controlled = nil, nil
	case o.only == "controllers" && r.controlled != nil:
		r.peer = nil
	default:
		return fmt.Errorf("-only %q: choose bulkhead, peer or, without -kine, controllers", o.only)
	}
	if err := compare(ctx, o, r.sides(), &r.results); err != nil {
		return err
	}
	if _, err := fmt.Print(r.markdown(), scaleNote(o.scale)); err != nil || o.chart == "" {
		return err
	}
	return os.WriteFile(o.chart, []byte(chart(r.peer.name, r.ratios())), 0o644)
}

func scaleNote(scale float64) string {
	if scale == 1 {
		return ""
	}
	return fmt.Sprintf("\nThe numbers of objects and requests were scaled by %g. Targets are meant for the full size.\n", scale)
}

func compare(ctx context.Context, o options, sides []*server, into *results) error {
	chosen, err := regexp.Compile(o.suites)
	if err != nil {
		return fmt.Errorf("-suites: %w", err)
	}
	// Profiles of another build would be merged with these unnoticed.
	if old, _ := os.ReadDir(o.profiles); len(old) > 0 {
		return fmt.Errorf("-profiles: %s is not empty", o.profiles)
	}
	for round := 1; round <= o.rounds; round++ {
		for _, suite := range suites {
			for _, side := range sides {
				if !chosen.MatchString(suite.name) || !side.runs(suite) {
					continue
				}
				progress("round %d of %d: %s on %s", round, o.rounds, suite.name, side.name)
				b := &bench{scale: o.scale, profiles: newProfiler(o.profiles, side, suite.name, round), record: func(s sample) {
					progress("  %s", s)
					into.add(side, s)
				}}
				if err := b.runSuite(ctx, side, suite); err != nil {
					return fmt.Errorf("%s on %s: %w", suite.name, side.name, err)
				}
			}
		}
	}
	if len(into.rows) == 0 {
		return fmt.Errorf("-suites %q matches no suite", o.suites)
	}
	return nil
}

// runSuite gives the suite a fresh server, so that no suite pays for another's objects.
func (b *bench) runSuite(ctx context.Context, side *server, suite suite) (err error) {
	ctx, cancel := context.WithTimeout(ctx, suiteLimit)
	defer cancel()
	b.ctx = ctx
	if suite.alone != nil {
		return suite.alone(side, b.record)
	}
	launch := side.launch
	if side.prepare != nil {
		var release func() error
		if launch, release, err = side.prepare(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, release()) }()
	}
	launched := time.Now()
	if b.server, err = launch(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.close()) }()
	b.record(sample{workload: start, value: millis(b.server.readyAt.Sub(launched))})

	if b.client, err = newClient(ctx, b.server); err != nil {
		return err
	}
	time.Sleep(time.Duration(float64(restBeforeIdle) * min(1, b.scale)))
	if err := b.memory(idleMemory); err != nil {
		return err
	}
	return suite.run(b)
}
