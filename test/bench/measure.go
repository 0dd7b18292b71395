package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// bench is one suite on one server.
type bench struct {
	ctx      context.Context
	server   *instance
	client   *client
	scale    float64
	profiles profiler
	record   func(sample)
}

func (b *bench) scaled(count int) int { return max(1, int(float64(count)*b.scale)) }

// load is count operations, shared among clients.
type load struct {
	workload       workload
	clients, count int
	operation      func(ctx context.Context, index int) error
}

// requests is a load of one request an operation. All are built now, before the clock starts.
func (b *bench) requests(w workload, clients, count int, build func(index int) request) load {
	built := make([]request, count)
	for index := range built {
		built[index] = build(index)
	}
	return load{w, clients, count, func(ctx context.Context, index int) error { return b.client.check(ctx, built[index]) }}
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
					return fmt.Errorf("%s: %w", l.workload.name, err)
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
		stopProfiles := b.profiles.recordCPU(b.ctx, b.server, l.workload)
		s, err := b.sample(l)
		if err := errors.Join(err, stopProfiles()); err != nil {
			return err
		}
		b.record(s)
	}
	return nil
}

func (b *bench) sample(l load) (sample, error) {
	before, err := b.server.each(process.cpu)
	if err != nil {
		return sample{}, err
	}
	began, clientBefore := time.Now(), ownCPU()
	took, err := l.run(b.ctx)
	elapsed, count := time.Since(began), float64(l.count)
	if err != nil {
		return sample{}, err
	}
	s := sample{workload: l.workload, operations: l.count, clientCPU: (ownCPU() - clientBefore) / count}
	s.shares, err = b.server.each(func(p process) (float64, error) {
		after, err := p.cpu()
		return (after - before.of(p.name)) / count, err
	})
	if l.count > 1 {
		s.p99 = millis(took[(l.count*99-1)/100])
	}
	switch l.workload.unit {
	case perSecond:
		s.value = count / elapsed.Seconds()
	case milliseconds:
		s.value = millis(took[l.count/2])
	default:
		s.value = elapsed.Seconds()
	}
	return s, err
}

func (b *bench) memory(w workload) error {
	sizes, err := b.server.each(process.memory)
	if err != nil {
		return err
	}
	b.record(sample{workload: w, value: sizes.total(), shares: sizes})
	return b.profiles.saveHeaps(b.ctx, b.server, w)
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
