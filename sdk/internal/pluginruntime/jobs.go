package pluginruntime

import (
	"context"
	"errors"
	"regexp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// jobs are a plugin's hooks, its loops or its tasks, by name.
type jobs map[string]job

type job struct {
	run func(context.Context) error
	// turn is held during a run. The host sees a cancelled call end before the function has
	// returned, so only this side can keep two runs from overlapping.
	turn chan struct{}
}

func (j jobs) add(name string, run func(context.Context) error) error {
	// Names become parts of URL paths under /readyz.
	if ok, _ := regexp.MatchString(`^[A-Za-z0-9][A-Za-z0-9._-]*$`, name); !ok {
		return errors.New("needs a name made of letters, digits, '.', '_' and '-'")
	}
	if _, taken := j[name]; taken {
		return errors.New("is declared twice")
	}
	if run == nil {
		return errors.New("has no Run function")
	}
	j[name] = job{run: run, turn: make(chan struct{}, 1)}
	return nil
}

func (j jobs) run(ctx context.Context, name string) error {
	job, ok := j[name]
	if !ok {
		return status.Errorf(codes.NotFound, "the plugin did not declare %q", name)
	}
	select {
	case job.turn <- struct{}{}:
		defer func() { <-job.turn }()
		return ownError(job.run(ctx))
	case <-ctx.Done():
		return ctx.Err()
	}
}
