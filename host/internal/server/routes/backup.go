package routes

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// BackupPath answers with a backup file. It takes a POST, because read-only roles often grant get on every path.
const BackupPath = chain.BackupPath

func (rt router) serveBackup(w http.ResponseWriter, r *http.Request) {
	header, err := backup.Begin(r.Context(), rt.Keyspace, time.Now())
	if err != nil {
		respond.Error(w, r, apierrors.NewServiceUnavailable(err.Error()))
		return
	}
	defer rt.Space.Hold(header.Revision)()
	entries, err := rt.backedUp(r.Context(), header.Revision)
	if err != nil {
		respond.Error(w, r, apierrors.NewServiceUnavailable(err.Error()))
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = http.NewResponseController(w).Flush() // This gives flow control its seat back.
	if err := backup.Write(r.Context(), w, header, entries); err != nil {
		rt.Logger.Error("a backup was cut off", "error", err)
		panic(http.ErrAbortHandler) // Ending normally would pass half a backup off as a whole one.
	}
}

// backedUp has the keyring only as it is sealed: its key must come from a data directory.
func (rt router) backedUp(ctx context.Context, revision int64) (storecopy.Entries, error) {
	entries := rt.Keyspace.At(revision)
	if !rt.Ring.Founded() {
		return entries, nil
	}
	// This host's keys then include all that the store had at the revision, also if there is no room to say so.
	if err := rt.Ring.Refresh(ctx); err != nil && !errors.Is(err, storage.ErrFull) {
		return nil, err
	}
	entries, _, err := backup.Protected(ctx, rt.settings, entries, rt.Ring.Keys(), nil)
	return entries, err
}
