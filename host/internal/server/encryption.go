package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	encryptionmetrics "k8s.io/apiserver/pkg/server/options/encryptionconfig/metrics"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/roles"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// recheckInterval is how often a KMS provider that was away at the start is asked for the store's keys.
const recheckInterval = time.Second

// encryption makes the sealer, which bindStore then gives its store.
func encryption(h *host) component {
	prepare := func(ctx context.Context, _, next *generation) (change, error) {
		return h.prepareProviders(ctx, next.providers)
	}
	return component{
		Check: func(_, next *generation) error { return readProviders(next) },
		Start: func(_ context.Context, first *generation) error {
			settings := first.settings
			layout, err := builtin.Layout(settings.StoragePrefix)
			if err == nil {
				err = first.providers.Start(h.id)
			}
			if err != nil {
				return err
			}
			options := sealing.Options{Layout: layout, SealSecrets: settings.Encryption.SealSecrets}
			options.Keys.Prefix = settings.StoragePrefix
			if h.Ring.Stored() {
				options.Ring = sealing.Keyring{Ring: h.Ring}
			}
			h.Sealer = sealing.New(options)
			h.Sealer.Use(first.providers)
			return nil
		},
		Prepare: prepare,
		Amend:   prepare,
		Stop:    func() { h.Sealer.Providers().Stop() },
	}
}

func readProviders(next *generation) (err error) {
	next.providers, err = sealing.Read(next.settings.Encryption)
	return err
}

// followedEncryption has no path unless the file is to be followed.
func followedEncryption(settings config.Encryption) followedFile {
	hashed := func(record func(serverID, hash string)) func(serverID, content string) {
		return func(serverID, content string) { record(serverID, sealing.HashOf([]byte(content))) }
	}
	file := followedFile{setting: "encryption.configFile", reread: readProviders, metrics: &reloadMetrics{
		register: encryptionmetrics.RegisterMetrics,
		inForce:  hashed(encryptionmetrics.RecordEncryptionConfigLastConfigInfo),
		applied:  hashed(encryptionmetrics.RecordEncryptionConfigAutomaticReloadSuccess),
		refused:  encryptionmetrics.RecordEncryptionConfigAutomaticReloadFailure,
	}}
	if settings.AutomaticReload {
		file.path = settings.ConfigFile
	}
	return file
}

// prepareProviders refuses providers that are unhealthy, or that would leave a stored object without its key.
func (h *host) prepareProviders(ctx context.Context, next *sealing.Providers) (change, error) {
	if next.Same(h.Sealer.Providers()) {
		return change{}, nil
	}
	if err := next.Start(h.id); err != nil {
		return change{}, err
	}
	var checked *sealing.Checked
	err := next.Healthy(ctx)
	if err == nil {
		checked, err = h.Sealer.Check(ctx, next, h.Plugins.Store().Private)
	}
	if err == nil {
		err = checked.Unanswered()
	}
	if err != nil {
		next.Stop()
		return change{}, fmt.Errorf("encryption.configFile: %w", err)
	}
	return change{Discard: next.Stop, Commit: func() { h.Sealer.Use(next) }, Finish: checked.Save}, nil
}

// checkKeys comes before the first write to the store.
func (h *host) checkKeys(ctx context.Context, private bool) (err error) {
	h.checkedKeys, err = h.Sealer.Check(ctx, h.Sealer.Providers(), private)
	return err
}

// encryptionUpkeep follows the store's admission.
func encryptionUpkeep(h *host) component {
	running, stop := context.WithCancel(context.Background())
	return component{
		Start: func(ctx context.Context, _ *generation) error {
			if err := h.checkedKeys.Save(ctx); err != nil {
				return err
			}
			if cause := h.checkedKeys.Unanswered(); cause != nil {
				h.Logger.Warn("a KMS provider does not answer; its objects can't be served until it does",
					"error", cause)
				go h.recheckKeys(running)
			}
			if !h.Ring.Stored() {
				return nil
			}
			keeper := &sealing.Keeper{
				Sealer: h.Sealer, Hosts: sealing.Keyring{Ring: h.Ring}, Logger: h.Logger,
				Compact: func(ctx context.Context) error {
					_, err := h.Space.Compact(ctx)
					return err
				},
			}
			h.Reseal = keeper.Reseal
			return h.Tasks.Set("encryption", tasks.Set{Tasks: []tasks.Task{{Name: "seal-secrets", Run: keeper.Run}}})
		},
		Stop: stop,
	}
}

// recheckKeys is no task, since the start may be waiting for objects that only the provider opens.
func (h *host) recheckKeys(ctx context.Context) {
	for retry.Sleep(ctx, recheckInterval) {
		checked, err := h.Sealer.Check(ctx, h.Sealer.Providers(), h.Plugins.Store().Private)
		if errors.Is(err, sealing.ErrRefused) {
			h.fail(err)
			return
		}
		if err == nil && checked.Unanswered() == nil && checked.Save(ctx) == nil {
			return
		}
	}
}

// usesView holds for the plugins that may look into objects. The two that keep them get no key.
func usesView(plugin string) bool { return plugin != roles.Storage.Key && plugin != roles.Cache.Key }

// serveView gives those plugins storage with its values open. It has a client of its own, which
// outlasts the host's, so that their last calls are answered.
func (h *host) serveView() (stop func(), _ error) {
	listener, err := h.Plugins.ListenView()
	if err != nil {
		return nil, fmt.Errorf("opening the plugins' socket to storage: %w", err)
	}
	client, _ := storage.Dial(h.Plugins.Handle(roles.Storage.Key).Socket) // It refuses only an empty path.
	serving, cancel := context.WithCancel(context.Background())
	go func() {
		if err := storage.ServeListener(serving, listener, h.Sealer.View(client)); serving.Err() == nil {
			h.fail(err)
		}
	}()
	return func() {
		cancel()
		_ = client.Close() // It never fails.
	}, nil
}
