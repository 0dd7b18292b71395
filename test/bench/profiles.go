package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// profilerStart is time for the recordings to begin, of which the server gives no sign.
const profilerStart = 100 * time.Millisecond

// profiler keeps profiles as FOLDER/WORKLOAD/PROCESS.KIND.RUN.pprof. With no folder it does nothing.
type profiler struct{ folder, run string }

func newProfiler(root string, side *server, suite string, round int) profiler {
	if root == "" || side.profileFolder == "" {
		return profiler{}
	}
	return profiler{filepath.Join(root, side.profileFolder), fmt.Sprint(suite, round)}
}

func (p process) profile(name string) request {
	if p.name != hostProcess {
		name = "plugins/" + p.name + "/" + name
	}
	return request{method: http.MethodGet, path: "/debug/pprof/" + name}
}

// recordCPU profiles every process until stop. The server needs a profile's length in advance, so
// this takes short ones in a row, which go tool pprof merges.
func (p profiler) recordCPU(ctx context.Context, server *instance, w workload) (stop func() error) {
	if p.folder == "" {
		return func() error { return nil }
	}
	var (
		recorders errgroup.Group
		stopped   atomic.Bool
	)
	for _, process := range server.processes {
		recorders.Go(func() error {
			for part := 1; !stopped.Load(); part++ {
				if err := p.save(ctx, server, process.profile("profile?seconds=2"), w, fmt.Sprintf("%s.cpu.%s-%d", process.name, p.run, part)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	time.Sleep(profilerStart)
	return func() error {
		stopped.Store(true)
		return recorders.Wait()
	}
}

func (p profiler) saveHeaps(ctx context.Context, server *instance, w workload) error {
	if p.folder == "" {
		return nil
	}
	for _, process := range server.processes {
		if err := p.save(ctx, server, process.profile("heap?gc=1"), w, process.name+".heap."+p.run); err != nil {
			return err
		}
	}
	return nil
}

func (p profiler) save(ctx context.Context, server *instance, r request, w workload, name string) error {
	profile, err := server.fetchAsAdmin(ctx, r)
	if err != nil {
		return err
	}
	folder := filepath.Join(p.folder, w.key)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, name+".pprof"), profile, 0o644)
}
