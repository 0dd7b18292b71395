package supervisor

import (
	"context"
	"fmt"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Candidate is a storage process that has started to take another's place, and is not yet in charge.
type Candidate struct {
	Store
	// Client leads to this process alone, and is closed once it has been vetted.
	Client *storage.Client
	// Reload says that it is a reload's successor. Otherwise it runs the release that was in charge.
	Reload bool
}

// vet asks Options.VetStore about a process that is to follow another in the slot. Nothing else
// knows its socket yet, so one that is refused has served no request.
func (s *slot) vet(ctx context.Context, process *process, reload bool) error {
	ask := s.supervisor.options.VetStore
	if ask == nil || s.name != config.StoragePlugin {
		return nil
	}
	client, err := storage.Dial(process.socket)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // It never fails.

	// The client would wait for a process that has ended to come back.
	ctx, cancel := process.whileAlive(ctx)
	defer cancel()
	limit := process.timing.vet
	ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("that took more than %s", limit))
	defer cancel()
	err = ask(ctx, Candidate{Store: process.facts.store, Client: client, Reload: reload})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("cannot check which store it has: %w", context.Cause(ctx))
	}
	return err
}

// whileAlive returns a context that also ends with the process, and then has the cause of that.
func (p *process) whileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-p.child.exited:
			cancel(p.child.cause())
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
