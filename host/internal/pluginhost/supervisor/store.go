package supervisor

import (
	"context"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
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
