package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
)

// vitals is what each process holds at one moment.
type vitals struct{ memory, goroutines, descriptors shares }

func (i *instance) vitals(ctx context.Context) (v vitals, err error) {
	var memoryErr, goroutinesErr, descriptorsErr error
	v.memory, memoryErr = i.each(process.memory)
	v.goroutines, goroutinesErr = i.each(func(p process) (float64, error) {
		profile, err := i.fetchAsAdmin(ctx, p.profile("goroutine?debug=1"))
		if err != nil {
			return 0, err
		}
		return numberAfter(string(profile), "goroutine profile: total")
	})
	v.descriptors, descriptorsErr = i.each(func(p process) (float64, error) {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.pid))
		return float64(len(open)), err
	})
	return v, errors.Join(memoryErr, goroutinesErr, descriptorsErr)
}

// metric sums the series of a name that have all the labels, each given as key="value".
func (i *instance) metric(ctx context.Context, name string, labels ...string) (sum float64, err error) {
	page, err := i.fetchAsAdmin(ctx, request{method: http.MethodGet, path: "/metrics", media: "text/plain"})
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		matches := strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := numberAfter(line, "} ")
			if err != nil {
				return 0, err
			}
			sum += value
		}
	}
	return sum, nil
}
