package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// journal records the steps of components a, b and c, and fails the one named.
type journal struct {
	failing string
	steps   []string
}

func (j *journal) do(step string) error {
	j.steps = append(j.steps, step)
	if step == j.failing {
		return errors.New(step)
	}
	return nil
}

func (j *journal) list() (list List[int]) {
	for _, name := range []string{"a", "b", "c"} {
		list = append(list, Component[int]{}, Component[int]{
			Start: func(context.Context, *int) error { return j.do("start-" + name) },
			Stop:  func() { _ = j.do("stop-" + name) },
			Prepare: func(context.Context, *int, *int) (Change, error) {
				return Change{
					Discard: func() { _ = j.do("discard-" + name) },
					Commit:  func() { _ = j.do("commit-" + name) },
					Finish:  func(context.Context) error { return j.do("finish-" + name) },
				}, j.do("prepare-" + name)
			},
		})
	}
	return list
}

func TestAFailedStartStopsWhatHasStartedInReverse(t *testing.T) {
	const first = "start-a prepare-a commit-a finish-a "
	for failing, want := range map[string]string{
		"start-b":   first + "start-b stop-a",
		"prepare-b": first + "start-b prepare-b stop-b stop-a",
		"finish-b":  first + "start-b prepare-b commit-b finish-b stop-b stop-a",
	} {
		j := &journal{failing: failing}
		started, err := j.list().Start(t.Context(), new(int))
		started.Stop()
		if got := strings.Join(j.steps, " "); got != want || fmt.Sprint(err) != failing {
			t.Errorf("got %q and %v, want %q and %s", got, err, want, failing)
		}
	}
}

func TestAReloadIsAllOrNothing(t *testing.T) {
	const prepared = "prepare-a prepare-b prepare-c "
	for failing, want := range map[string]string{
		"prepare-c": prepared + "discard-b discard-a: [] prepare-c",
		"finish-a":  prepared + "commit-a commit-b commit-c swap finish-a finish-b finish-c: [finish-a] <nil>",
	} {
		j := &journal{failing: failing}
		unfinished, err := j.list().Apply(t.Context(), new(int), new(int), func() { _ = j.do("swap") })
		if got := fmt.Sprintf("%s: %v %v", strings.Join(j.steps, " "), unfinished, err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
