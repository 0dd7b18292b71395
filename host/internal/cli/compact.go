package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/cli/storageadmin"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/space"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

func compactCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "compact",
		Short: "Forget the store's history, and give the free space back",
		Long: `Forget the store's history, and give the space that it and deleted objects took back to the file system.

The server may be running or stopped. No object changes. Requests may have to wait while the store shrinks,
and a client that asks for an earlier revision gets 410 and lists again.`,
		Example: "  bulkhead storage compact --config config.yaml",
	}
	return withSettings(command, process, func(settings *config.Settings) error {
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		compacted, store, err := compact(ctx, process, settings)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(process.Stdout, "compacted %s, the store of data directory %s, to revision %d%s\n",
			store, settings.DataDir, compacted.Revision, shrinkage(compacted))
		return err
	})
}

func compact(
	ctx context.Context, process Process, settings *config.Settings,
) (compacted space.Compacted, store datadir.Backend, _ error) {
	running, err := datadir.InUse(settings.DataDir)
	if err != nil {
		return compacted, store, fmt.Errorf("reading the data directory: %w", err)
	}
	if !running {
		work := func(keys storecopy.Keyspace, backend datadir.Backend) (err error) {
			store = backend
			// An empty store is nearly always the wrong one.
			if _, err = keys.Readable(ctx); err == nil {
				compacted, err = space.Compact(ctx, keys.Store)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", backend, err)
			}
			return nil
		}
		err = storageadmin.WithStore(ctx, offlineOptions(process, settings), work)
		return compacted, store, err
	}
	answer, err := askServer[routes.Compacted](ctx, settings.DataDir, http.MethodPost, routes.CompactPath, nil)
	if err != nil {
		return compacted, store, fmt.Errorf("asking the server on data directory %s to compact: %w",
			settings.DataDir, err)
	}
	return answer.Compacted, answer.Store, nil
}

func shrinkage(compacted space.Compacted) string {
	switch {
	case !compacted.Shrunk:
		return "; its plugin can't give space back, so what was freed is left for new writes"
	case compacted.SizeBefore == 0 || compacted.SizeAfter == 0:
		return ", and shrank it"
	}
	return fmt.Sprintf(": it took %s, and now takes %s",
		space.Bytes(compacted.SizeBefore), space.Bytes(compacted.SizeAfter))
}
