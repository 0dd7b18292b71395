package presence

import (
	"context"
	"errors"
	"testing"
)

func TestACallEndsOnlyWhenItsPluginIsDisabled(t *testing.T) {
	var set Set
	plugin := set.Plugin("a")
	early, cancel := plugin.Bind(t.Context())
	defer cancel()
	if plugin.Enabled() || !errors.Is(context.Cause(early), ErrDisabled) {
		t.Error("an unknown plugin is enabled")
	}

	set.Update([]string{"a", "b"})
	call, cancel := plugin.Bind(t.Context())
	defer cancel()
	set.Update([]string{"a"})
	if !plugin.Enabled() || call.Err() != nil || set.Plugin("b").Enabled() {
		t.Error("disabling b did not disable b alone")
	}
	set.Update(nil)
	if <-call.Done(); !errors.Is(context.Cause(call), ErrDisabled) {
		t.Errorf("the call ended with %v", context.Cause(call))
	}
}

func TestWhileWorksInEachPeriod(t *testing.T) {
	var set Set
	ctx, stop := context.WithCancel(t.Context())
	steps := make(chan string)
	go func() {
		defer close(steps)
		set.Plugin("a").While(ctx, func(ctx context.Context) {
			steps <- "began"
			<-ctx.Done()
			steps <- "ended"
		})
	}()
	for range 2 {
		set.Update([]string{"a"})
		first := <-steps
		set.Update(nil)
		if second := <-steps; first != "began" || second != "ended" {
			t.Fatalf("the work %s and %s", first, second)
		}
	}
	stop()
	if step, more := <-steps; more {
		t.Errorf("the work %s while the plugin was disabled", step)
	}
}
