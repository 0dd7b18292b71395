package pluginruntime

import (
	"context"
	"errors"
	"regexp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// tasks are a plugin's hooks, or its loops, by name.
type tasks map[string]task

type task struct {
	run func(context.Context) error
	// turn is held during a run. The host sees a cancelled call end before the function has
	// returned, so only this side can keep two runs from overlapping.
	turn chan struct{}
}

func (t tasks) add(name string, run func(context.Context) error) error {
	// Names become parts of URL paths under /readyz.
	if ok, _ := regexp.MatchString(`^[A-Za-z0-9][A-Za-z0-9._-]*$`, name); !ok {
		return errors.New("needs a name made of letters, digits, '.', '_' and '-'")
	}
	if _, taken := t[name]; taken {
		return errors.New("is declared twice")
	}
	if run == nil {
		return errors.New("has no Run function")
	}
	t[name] = task{run: run, turn: make(chan struct{}, 1)}
	return nil
}

func (t tasks) run(ctx context.Context, name string) error {
	task, ok := t[name]
	if !ok {
		return status.Errorf(codes.NotFound, "the plugin did not declare %q", name)
	}
	select {
	case task.turn <- struct{}{}:
		defer func() { <-task.turn }()
		return ownError(task.run(ctx))
	case <-ctx.Done():
		return ctx.Err()
	}
}
