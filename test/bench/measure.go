package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// bench is one suite on one server.
type bench struct {
	ctx    context.Context
	server *instance
	client *client
	scale  float64
	record func(sample)
}

func (b *bench) scaled(count int) int { return max(1, int(float64(count)*b.scale)) }

// load is count operations, shared among clients.
type load struct {
	workload       string
	unit           unit
	clients, count int
	operation      func(ctx context.Context, index int) error
}

// requests is the operation that makes one request.
func (b *bench) requests(build func(index int) request) func(context.Context, int) error {
	return func(ctx context.Context, index int) error { return b.client.check(ctx, build(index)) }
}

// run returns how long each operation took, in ascending order.
func (l load) run(ctx context.Context) ([]time.Duration, error) {
	took := make([]time.Duration, l.count)
	var next atomic.Int64
	clients, ctx := errgroup.WithContext(ctx)
	for range l.clients {
		clients.Go(func() error {
			for index := int(next.Add(1) - 1); index < l.count; index = int(next.Add(1) - 1) {
				began := time.Now()
				if err := l.operation(ctx, index); err != nil {
					return fmt.Errorf("%s: %w", l.workload, err)
				}
				took[index] = time.Since(began)
			}
			return nil
		})
	}
	err := clients.Wait()
	slices.Sort(took)
	return took, err
}

// measure runs the loads one after another.
func (b *bench) measure(loads ...load) error {
	for _, l := range loads {
		cpuBefore, err := b.server.cpu()
		if err != nil {
			return err
		}
		began := time.Now()
		took, err := l.run(b.ctx)
		elapsed := time.Since(began)
		if err != nil {
			return err
		}
		cpuAfter, err := b.server.cpu()
		if err != nil {
			return err
		}
		s := sample{workload: l.workload, unit: l.unit, p99: millis(took[l.count*99/100]), cpu: millis(cpuAfter-cpuBefore) / float64(l.count)}
		switch l.unit {
		case perSecond:
			s.value = float64(l.count) / elapsed.Seconds()
		case milliseconds:
			s.value = millis(took[l.count/2])
		default:
			s.value = elapsed.Seconds()
		}
		b.record(s)
	}
	return nil
}

func (b *bench) memory(workload string) error {
	value, err := b.server.memory()
	b.record(sample{workload: workload, unit: mebibytes, value: value})
	return err
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
