// Command bulkhead-follower has a task that fails twice, and then lasts until it is cancelled.
package main

import (
	"context"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/worker"
)

func start(_ context.Context, env plugin.Env, _ struct{}) (plugin.Instance[worker.None], error) {
	runs := 0
	follow := func(ctx context.Context) error {
		runs++
		if runs <= 2 {
			return fmt.Errorf("lost the trail in run %d", runs)
		}
		env.Logger.Info("the task has settled")
		<-ctx.Done()
		env.Logger.Info("the task was cancelled")
		return nil
	}
	return plugin.Instance[worker.None]{Tasks: []plugin.Task{{Name: "follow", Run: follow}}}, nil
}

func main() {
	worker.Serve(plugin.Definition[struct{}, worker.None]{Name: "follower", Start: start})
}
