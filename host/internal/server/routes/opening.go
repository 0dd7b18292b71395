package routes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/host/internal/server/listener"
)

// OpenWhenReady lets outside requests in once the hooks have run, and returns when the server is
// ready. A hook may be failing on something that only a request can repair, such as a webhook, so
// they are not kept out for good.
func (p *Parts) OpenWhenReady(ctx context.Context) error {
	late := p.AwaitHooks(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	p.Gate.Open()
	if late == nil {
		return nil
	}
	p.Logger.Warn("a post-start hook has not succeeded; serving requests while unready (see 'bulkhead status')")
	return p.Tasks.WaitReady(ctx)
}

// AwaitHooks waits for up to StartTimeout for the hooks that gate readiness.
func (p *Parts) AwaitHooks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	if p.Tasks.WaitReady(ctx) != nil {
		return errors.New("a post-start hook has not succeeded yet, so the server is unready (see 'bulkhead status')")
	}
	return nil
}

// FinishRequests turns new requests away, calls withdraw, and waits for those in flight. If the
// chain has no stage that counts them, it returns until when the listener should wait instead.
func (p *Parts) FinishRequests(current func() *config.Settings, withdraw func(context.Context)) (until time.Time) {
	p.Drain.Begin()
	// A reload in progress has been cancelled. Requests may be waiting for the plugins that it puts back.
	p.Reloads.turn.Lock()
	settings := current()
	p.Reloads.turn.Unlock()
	timeout := settings.RequestTimeout
	if errors.Is(context.Cause(p.Reloads.Running), supervisor.ErrDataGone) {
		timeout = listener.Grace // No request that waits for storage will be answered.
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	withdraw(ctx)
	if p.Drain.Wait(ctx) != nil {
		p.Logger.Warn("cutting off requests that have not finished", "waited", timeout.String())
	}
	if !slices.Contains(settings.Chain, "drain") && p.Gate.IsOpen() {
		until, _ = ctx.Deadline()
	}
	return until
}
