package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

type server struct {
	name   string
	launch func() (*instance, error)
	// assets returns a folder for envtest, and may fill scratch to make one.
	assets func(scratch string) (string, error)
	// prepare, if set, starts what the server needs, untimed, and gives the launch to use instead.
	prepare func() (launch func() (*instance, error), release func() error, err error)
}

// servers is the peer first, as the report's columns are.
var servers = [2]server{
	{name: "kube-apiserver", launch: launchReference, assets: referenceAssets},
	{name: "Bulkhead", launch: launchBulkhead, assets: bulkheadAssets},
}

// instance is a running server and all the processes that it consists of.
type instance struct {
	endpoint harness.Endpoint
	pids     []int
	close    func() error
}

func launchReference() (*instance, error) {
	reference, err := harness.LaunchReference(harness.ReferenceOptions{})
	if err != nil {
		return nil, err
	}
	return &instance{reference.Endpoint, []int{reference.PID(), reference.Etcd.PID()}, reference.Close}, nil
}

func launchBulkhead() (*instance, error) { return launchWith(nil) }

func launchWith(settings []string) (*instance, error) {
	bulkhead, err := harness.LaunchBulkhead(harness.Options{Set: settings})
	if err != nil {
		return nil, err
	}
	plugins, err := bulkhead.PluginPIDs()
	if err != nil {
		_ = bulkhead.Close() // The first error is the one to report.
		return nil, err
	}
	return &instance{bulkhead.Endpoint, append(slices.Collect(maps.Values(plugins)), bulkhead.PID()), bulkhead.Close}, nil
}

// cpu is the user and system time of all the processes so far.
func (i *instance) cpu() (time.Duration, error) {
	// Linux reports both in ticks of 10 ms, as the 12th and 13th fields after the program's name.
	const tick = 10 * time.Millisecond
	ticks, err := i.sum("stat", func(text string) []string {
		return strings.Fields(text[strings.LastIndexByte(text, ')')+1:])[11:13]
	})
	return time.Duration(ticks) * tick, err
}

// memory is the summed proportional set size, in MiB.
func (i *instance) memory() (float64, error) {
	kibibytes, err := i.sum("smaps_rollup", func(text string) []string {
		_, rest, _ := strings.Cut(text, "\nPss:")
		number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		return []string{number}
	})
	return float64(kibibytes) / 1024, err
}

// sum adds up the numbers that pick finds in each process's file under /proc.
func (i *instance) sum(file string, pick func(text string) []string) (int64, error) {
	var total int64
	for _, pid := range i.pids {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
		if err != nil {
			return 0, fmt.Errorf("a server process has gone: %w", err)
		}
		for _, field := range pick(string(text)) {
			number, err := strconv.ParseInt(field, 10, 64)
			if err != nil {
				return 0, fmt.Errorf("/proc/%d/%s: %w", pid, file, err)
			}
			total += number
		}
	}
	return total, nil
}
