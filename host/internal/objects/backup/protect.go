package backup

import (
	"context"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
)

// Protected returns entries as a copy of them is to be, and the keyring that they then carry: keys, or else one
// that found makes if the Secrets are to be sealed, or else none. The source gains nothing, since hosts of an
// earlier release may still serve it.
func Protected(
	ctx context.Context, settings *config.Settings, entries storecopy.Entries,
	keys *keyring.Keys, found func() (*keyring.Keys, error),
) (storecopy.Entries, *keyring.Keys, error) {
	wanted, err := sealing.Wanted(ctx, settings, entries)
	if err == nil && wanted && keys == nil {
		keys, err = found()
	}
	if err != nil || keys == nil {
		return entries, nil, err
	}
	if wanted {
		var key keyring.Key
		keys, key = keys.Sealable()
		entries = sealing.Protect(entries, settings.StoragePrefix, sealing.Key{Name: key.Name(), Secret: key.Secret})
	}
	return keys.Carry(entries, settings.StoragePrefix), keys, nil
}
