package routes

import (
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
)

// BackupPath answers with a backup file. It takes a POST, because read-only roles often grant get on every path.
const BackupPath = chain.BackupPath

func (p *Parts) serveBackup(w http.ResponseWriter, r *http.Request) {
	header, err := backup.Begin(r.Context(), p.Keyspace, time.Now())
	if err != nil {
		respond.Error(w, r, apierrors.NewServiceUnavailable(err.Error()))
		return
	}
	defer p.Space.Hold(header.Revision)()
	w.Header().Set("Content-Type", "application/octet-stream")
	_ = http.NewResponseController(w).Flush() // This gives flow control its seat back.
	if err := backup.Write(r.Context(), w, header, p.Keyspace.At(header.Revision)); err != nil {
		p.Logger.Error("a backup was cut off", "error", err)
		panic(http.ErrAbortHandler) // Ending normally would pass half a backup off as a whole one.
	}
}
