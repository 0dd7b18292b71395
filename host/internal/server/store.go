package server

import (
	"context"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// BackupPath answers with a backup file, and is authorized like any other non-resource path. It
// takes a POST, because read-only roles often grant get on every path, and a backup holds every Secret.
const BackupPath = chain.BackupPath

// backend identifies the store that the storage plugin has reached.
func (h *host) backend() datadir.Backend {
	store := h.plugins.Store()
	return datadir.Backend{Use: h.settings.Plugins[config.StoragePlugin].Use, Store: store.Name, StoreID: store.ID}
}

// checkStore refuses a store that is stale or half-copied. It comes before anything that writes.
func (h *host) checkStore(ctx context.Context) error {
	client, err := storage.Dial(h.plugins.Socket(config.StoragePlugin))
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	if err := (storecopy.Keyspace{Store: client, Prefix: h.settings.StoragePrefix}).Servable(ctx); err != nil {
		return fmt.Errorf("%s: %w", h.backend(), err)
	}
	return datadir.Check(h.settings.DataDir, h.backend())
}

func (h *host) serveBackup(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		respond.Error(w, r, routingError(http.StatusMethodNotAllowed, ""))
		return
	}
	keyspace := storecopy.Keyspace{Store: h.api.storage, Prefix: h.settings.StoragePrefix}
	header, err := backup.Begin(r.Context(), keyspace, time.Now())
	if err != nil {
		respond.Error(w, r, apierrors.NewServiceUnavailable(err.Error()))
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = http.NewResponseController(w).Flush() // This gives flow control its seat back.
	if err := backup.Write(r.Context(), w, header, keyspace.At(header.Revision)); err != nil {
		h.logger.Error("a backup was cut off", "error", err)
		panic(http.ErrAbortHandler) // Ending normally would pass half a backup off as a whole one.
	}
}
