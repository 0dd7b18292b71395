// Command bench runs the same workloads on Bulkhead and on kube-apiserver with etcd, in turn, and
// prints the medians and their ratios. With -growth, -snapshot or -soak it holds Bulkhead to bounds
// of its own. docs/design/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

type options struct {
	rounds                        int
	scale                         float64
	suites, only, chart, profiles string
	duration                      time.Duration
}

// mode is one thing that the command can do. A switch of its name chooses it.
type mode struct {
	name, usage string
	// takes lists the flags that have a meaning in this mode.
	takes []string
	run   func(context.Context, options) error
}

var (
	defaultMode = mode{takes: []string{"rounds", "scale", "suites", "only", "chart", "profiles"}, run: compareWithPeer}
	otherModes  = []mode{
		{"backends", "compare Bulkhead's storage backends with each other", []string{"rounds", "scale", "suites", "profiles"}, compareBackends},
		{"kine", "compare Bulkhead on SQLite with kube-apiserver on kine, which make bench-kine builds", defaultMode.takes, compareWithKine},
		{"growth", "hold Bulkhead alone to its bounds at 15,000 and 150,000 Pods", []string{"rounds", "scale"}, measureGrowth},
		{"snapshot", "hold the cost of an open snapshot in PostgreSQL to its bound", []string{"scale"}, measureSnapshot},
		{"soak", "check that Bulkhead's processes stay flat under steady traffic", []string{"duration"}, soak},
	}
)

func main() {
	chosen, settings, err := parse(flag.CommandLine, os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = chosen.run(ctx, settings)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(flags *flag.FlagSet, args []string) (chosen mode, o options, err error) {
	flags.IntVar(&o.rounds, "rounds", 3, "how often to repeat each measurement")
	flags.Float64Var(&o.scale, "scale", 1, "factor on the number of objects and requests")
	flags.StringVar(&o.suites, "suites", "", "regular expression for the suites to run: pods, leases, watch, services, crds, envtest")
	flags.StringVar(&o.only, "only", "", "run one side: bulkhead, peer, or controllers for Bulkhead without and with that plugin")
	flags.StringVar(&o.chart, "chart", "", "draw the ratios and their targets into this SVG `file`")
	flags.StringVar(&o.profiles, "profiles", "", "put CPU and heap profiles of Bulkhead's processes into this new `folder`; it slows them")
	flags.DurationVar(&o.duration, "duration", fullSoak, "how long -soak lasts")
	for _, m := range otherModes {
		flags.Bool(m.name, false, m.usage)
	}
	if err := flags.Parse(args); err != nil {
		return chosen, o, err
	}
	chosen = defaultMode
	for _, m := range otherModes {
		if flags.Lookup(m.name).Value.String() == "true" {
			chosen = m
		}
	}
	flags.Visit(func(given *flag.Flag) {
		switch {
		case given.Name == chosen.name || slices.Contains(chosen.takes, given.Name):
		case chosen.name == "":
			err = fmt.Errorf("-%s has no meaning in a comparison with kube-apiserver", given.Name)
		default:
			err = fmt.Errorf("-%s does not go with -%s", given.Name, chosen.name)
		}
	})
	switch {
	case err != nil:
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.rounds < 1 || !(o.scale > 0 && o.scale <= 20):
		err = errors.New("-rounds must be at least 1, and -scale above 0 and at most 20")
	case o.duration < 5*time.Second || o.duration > tokenLife/2:
		err = fmt.Errorf("-duration must be from 5s to %s", tokenLife/2)
	case o.chart != "" && o.only != "":
		err = errors.New("-chart needs both sides: leave out -only")
	}
	return chosen, o, err
}

// progress goes to standard error, so that a run that is cut short leaves its figures.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
