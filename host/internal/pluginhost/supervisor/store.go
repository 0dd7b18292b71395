package supervisor

import (
	"context"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

// Store is what a storage plugin says of the store that its config leads to. Any of it may be unset.
type Store struct {
	// Backend's StoreID, and Private, are known only once the plugin has started.
	datadir.Backend
	Exclusive bool
	// Private says that only Bulkhead can have written the store.
	Private bool
}

// Store describes the store of the storage slot, which must have started.
func (s *Supervisor) Store() Store {
	for _, slot := range s.allSlots() {
		if slot.name == config.StoragePlugin {
			return slot.acceptedFacts().store
		}
	}
	return Store{}
}

func (s *slot) vetPlace(launched *process) error {
	if vet := s.supervisor.options.VetPlace; vet != nil && s.name == config.StoragePlugin {
		return vet(launched.facts.store)
	}
	return nil
}

// heldBack puts Options.BeforeWork ahead of each hook and loop.
func (s *slot) heldBack(work tasks.Set) tasks.Set {
	before := s.supervisor.options.BeforeWork
	if before == nil {
		return work
	}
	hold := func(run func(context.Context) error) func(context.Context) error {
		return func(ctx context.Context) error {
			if err := before(ctx, s.name); err != nil {
				return err
			}
			return run(ctx)
		}
	}
	for i := range work.Hooks {
		work.Hooks[i].Run = hold(work.Hooks[i].Run)
	}
	for i := range work.Loops {
		work.Loops[i].Run = hold(work.Loops[i].Run)
	}
	return work
}

// Check launches a plugin only to ask whether it accepts the Spec and, of a storage plugin, which
// store that leads to. It touches no data, so it is safe beside a running server.
func (s *Supervisor) Check(ctx context.Context, spec Spec) (store Store, err error) {
	err = s.whileOpen(ctx, spec, func(ctx context.Context, release *release) error {
		defer release.close()
		process, err := s.launch(ctx, release)
		if err == nil {
			store = process.facts.store
			process.kill()
		}
		return err
	})
	return store, err
}

// CheckSet is to Check what StartSet is to Start, under a Supervisor of its own.
func CheckSet(ctx context.Context, options Options, set Set, vet func(Store) error) error {
	s, err := Open(options)
	if err != nil {
		return err
	}
	defer s.Stop(ctx)
	for i, spec := range set.Specs {
		store, err := s.Check(ctx, spec)
		if err == nil && i == 0 {
			err = vet(store)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
