package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

const hostProcess = "host"

// process is one of a server's programs. Its figures come from Linux's /proc.
type process struct {
	name string
	pid  int
}

// shares holds a figure for each process of a server, in their order.
type shares []share

type share struct {
	process string
	value   float64
}

func (s shares) total() (sum float64) {
	for _, one := range s {
		sum += one.value
	}
	return sum
}

func (s shares) of(process string) float64 {
	for _, one := range s {
		if one.process == process {
			return one.value
		}
	}
	return 0
}

// each reads one figure of every process. It fails if one has ended, so a crash can't flatter a result.
func (i *instance) each(read func(process) (float64, error)) (shares, error) {
	all := make(shares, len(i.processes))
	for n, p := range i.processes {
		value, err := read(p)
		if err != nil {
			return nil, fmt.Errorf("the %s process: %w", p.name, err)
		}
		all[n] = share{p.name, value}
	}
	return all, nil
}

// cpu is the user and system time so far, in milliseconds.
func (p process) cpu() (float64, error) {
	text, err := p.read("stat")
	if err != nil {
		return 0, err
	}
	// Both are in ticks of 10 ms, as the 12th and 13th fields after the program's name.
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(text[strings.LastIndexByte(text, ')')+1:])[11:13], " "), &user, &system)
	return (user + system) * 10, err
}

// memory is the proportional set size, in MiB.
func (p process) memory() (float64, error) {
	text, err := p.read("smaps_rollup")
	if err != nil {
		return 0, err
	}
	kibibytes, err := numberAfter(text, "\nPss:")
	return kibibytes / 1024, err
}

func (p process) read(file string) (string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, file))
	return string(text), err
}

func numberAfter(text, label string) (value float64, err error) {
	_, after, _ := strings.Cut(text, label)
	if _, err := fmt.Sscan(after, &value); err != nil {
		return 0, fmt.Errorf("read the number after %q: %w", label, err)
	}
	return value, nil
}

// ownCPU is what the benchmark itself has used so far, in milliseconds.
func ownCPU() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on wrong arguments.
	return millis(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()))
}
