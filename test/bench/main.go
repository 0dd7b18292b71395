// Command bench runs the same workloads on Bulkhead and on kube-apiserver with etcd, in turn, and
// prints the medians and their ratios. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"time"
)

// suiteLimit bounds one suite on one server, whatever goes wrong.
const suiteLimit = 15 * time.Minute

func main() {
	rounds := flag.Int("rounds", 3, "how often to run each suite on each server")
	scale := flag.Float64("scale", 1, "factor on the number of objects and requests")
	only := flag.String("suites", "", "regular expression for the suites to run: pods, watch, services, crds, envtest")
	byBackend := flag.Bool("backends", false, "compare Bulkhead's storage backends with each other instead")
	onKine := flag.Bool("kine", false, "compare Bulkhead on SQLite with kube-apiserver on kine instead; make bench-kine builds that")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	sides, table := servers[:], (*report).print
	switch {
	case *byBackend && *onKine:
		fmt.Fprintln(os.Stderr, "bench: choose one of -backends and -kine")
		os.Exit(2)
	case *byBackend:
		sides, table = backends(), (*report).printBackends
	case *onKine:
		sides = onSQLite
	}
	results, err := compare(ctx, sides, *rounds, *scale, *only)
	if err == nil {
		err = table(results, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, sides []server, rounds int, scale float64, only string) (*report, error) {
	chosen, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("-suites: %w", err)
	}
	if rounds < 1 || scale <= 0 || scale > 20 {
		return nil, errors.New("-rounds must be at least 1, and -scale above 0 and at most 20")
	}
	results := &report{sides: sides}
	for round := range rounds {
		for _, suite := range suites {
			if !chosen.MatchString(suite.name) {
				continue
			}
			for side, server := range sides {
				if suite.alone != nil && server.assets == nil {
					continue
				}
				fmt.Fprintf(os.Stderr, "round %d of %d: %s on %s\n", round+1, rounds, suite.name, server.name)
				record := func(s sample) { results.add(side, s) }
				if err := runSuite(ctx, server, suite, scale, record); err != nil {
					return nil, fmt.Errorf("%s on %s: %w", suite.name, server.name, err)
				}
			}
		}
	}
	if len(results.rows) == 0 {
		return nil, fmt.Errorf("-suites %q matches no suite", only)
	}
	return results, nil
}

// runSuite gives the suite a fresh server, so that no suite pays for another's objects.
func runSuite(ctx context.Context, server server, suite suite, scale float64, record func(sample)) (err error) {
	ctx, cancel := context.WithTimeout(ctx, suiteLimit)
	defer cancel()
	if suite.alone != nil {
		return suite.alone(server, record)
	}
	if server.prepare != nil {
		var release func() error
		if server.launch, release, err = server.prepare(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, release()) }()
	}
	launched := time.Now()
	running, err := server.launch()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, running.close()) }()
	record(sample{workload: "Start to ready, empty store", unit: milliseconds, value: millis(time.Since(launched))})

	b := &bench{ctx: ctx, server: running, scale: scale, record: record}
	if b.client, err = newClient(ctx, running.endpoint); err != nil {
		return err
	}
	if err := b.memory("Idle memory"); err != nil {
		return err
	}
	return suite.run(b)
}
