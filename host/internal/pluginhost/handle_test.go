package pluginhost

import (
	"context"
	"errors"
	"testing"
)

func TestACallEndsOnlyWhenItsPluginIsDisabled(t *testing.T) {
	var plugin Handle
	early, cancel := plugin.Bind(t.Context())
	defer cancel()
	if plugin.Enabled() || !errors.Is(context.Cause(early), ErrDisabled) {
		t.Error("an unknown plugin is enabled")
	}

	plugin.SetEnabled(true)
	call, cancel := plugin.Bind(t.Context())
	defer cancel()
	plugin.SetEnabled(true)
	plugin.SetRunning(false)
	if !plugin.Enabled() || call.Err() != nil {
		t.Error("a reload that keeps the plugin, or its restart, ended a call")
	}
	plugin.SetEnabled(false)
	if <-call.Done(); !errors.Is(context.Cause(call), ErrDisabled) {
		t.Errorf("the call ended with %v", context.Cause(call))
	}
}

func TestWhileWorksInEachPeriod(t *testing.T) {
	var plugin Handle
	ctx, stop := context.WithCancel(t.Context())
	steps := make(chan string)
	go func() {
		defer close(steps)
		plugin.While(ctx, func(ctx context.Context) {
			steps <- "began"
			<-ctx.Done()
			steps <- "ended"
		})
	}()
	for range 2 {
		plugin.SetEnabled(true)
		first := <-steps
		plugin.SetEnabled(false)
		if second := <-steps; first != "began" || second != "ended" {
			t.Fatalf("the work %s and %s", first, second)
		}
	}
	stop()
	if step, more := <-steps; more {
		t.Errorf("the work %s while the plugin was disabled", step)
	}
}
