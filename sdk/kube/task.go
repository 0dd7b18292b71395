package kube

import (
	"context"
	"sync"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// Task returns a task that runs its parts side by side. Each lasts until its context ends, as the Run
// methods of [Mirror] and [Queue] do.
func Task(name string, parts ...func(context.Context)) plugin.Task {
	return plugin.Task{Name: name, Run: func(ctx context.Context) error {
		var running sync.WaitGroup
		for _, run := range parts {
			running.Go(func() { run(ctx) })
		}
		running.Wait()
		return nil
	}}
}
