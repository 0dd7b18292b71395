package sealing

import (
	"context"
	"fmt"
	"strings"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// Verify refuses a store's or a backup's entries if a key of theirs is missing or wrong. ring may be nil.
func Verify(
	ctx context.Context, settings *config.Settings, layout *stored.Layout, ring Ring, entries storecopy.Entries,
) error {
	p, err := Read(settings.Encryption)
	if err == nil {
		err = p.Start("bulkhead")
	}
	if err != nil {
		return err
	}
	defer p.Stop()
	v := New(Options{Keys: storecopy.Keyspace{Prefix: settings.StoragePrefix}, Layout: layout, Ring: ring}).newSurvey(p)
	err = entries(ctx, func(entry storecopy.Entry) error {
		v.visit(ctx, storage.Item{Key: entry.Key, Value: entry.Value})
		return nil
	})
	switch {
	case err != nil:
		return err
	case v.unanswered != nil:
		return fmt.Errorf("%w; start it, and try again: %w", errUnsure, v.unanswered)
	}
	return v.verdict()
}

// Wanted reports whether a server with these settings would come to seal the entries' Secrets with its keyring.
func Wanted(ctx context.Context, settings *config.Settings, entries storecopy.Entries) (bool, error) {
	p, err := Read(settings.Encryption)
	if err != nil || p.ruleFor("secrets") != nil || settings.Encryption.SealSecrets == config.SealNever {
		return false, err
	}
	wanted := true
	if settings.Encryption.SealSecrets != config.SealAlways {
		err = entries(ctx, func(entry storecopy.Entry) error {
			wanted = wanted && !strings.HasPrefix(entry.Key, settings.StoragePrefix+kubeLeases)
			return nil
		})
	}
	return wanted && err == nil, err
}

// Protect seals the Secrets that entries have in the clear. Each reading gives the same bytes, so a copy
// can be compared with its source.
func Protect(entries storecopy.Entries, prefix string, key Key) storecopy.Entries {
	secrets := secretsPrefix(prefix)
	return func(ctx context.Context, visit func(storecopy.Entry) error) error {
		return entries(ctx, func(entry storecopy.Entry) error {
			if !strings.HasPrefix(entry.Key, secrets) || stored.IsSealed(entry.Value) {
				return visit(entry)
			}
			nonce, err := key.nonceFor(entry.Key, entry.Value)
			if err != nil {
				return err
			}
			if entry.Value, err = key.seal(entry.Key, entry.Value, nonce); err != nil {
				return err
			}
			return visit(entry)
		})
	}
}
