package supervisor

import "context"

// Store is what a storage plugin says of the store that its config leads to. Any of it may be unset.
type Store struct {
	Name string
	// ID is known only once the plugin has started.
	ID        string
	Exclusive bool
}

func (f facts) asStore() Store {
	return Store{Name: f.store, ID: f.storeID, Exclusive: f.exclusive}
}

// Store describes the store of the storage slot, which must have started.
func (s *Supervisor) Store() Store {
	for _, slot := range s.allSlots() {
		if slot.name == StorageName {
			return slot.acceptedFacts().asStore()
		}
	}
	return Store{}
}

// DescribeStore is Check, and also says which store the Spec of a storage plugin leads to.
func (s *Supervisor) DescribeStore(ctx context.Context, spec Spec) (store Store, err error) {
	err = s.whileOpen(ctx, spec, func(ctx context.Context, release *release) error {
		defer release.close()
		process, err := s.launch(ctx, release)
		if err == nil {
			store = process.facts.asStore()
			process.kill()
		}
		return err
	})
	return store, err
}
