package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/cli/storageadmin"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func adoptCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "adopt",
		Short: "Bind the data directory to a store that the server refuses",
		Long: `Bind a stopped server's data directory to the store that the settings name, whatever that holds:
another cluster, an older copy of this one, or nothing, which begins a new cluster. It changes no object.

An older copy becomes the current one. Its revision jumps ahead, and other hosts follow it by themselves.
If the store is empty only because its volume is not mounted, mount that instead.

A store that has keys needs its cluster key, from the data directory or --key-file. A lost pki/cluster.key is
recovered with the directory's CA key or ServiceAccount key, unless it has ever been rotated.`,
		Example: "  bulkhead storage adopt --config config.yaml",
	}
	unfence := command.Flags().Bool("unfence", false,
		"accept the source of a migration, and give up all that was written to its target")
	source := keyFlags(command, "if the key is not found, DELETE the Secrets and keys that it has sealed")
	return withSettings(command, process, func(settings *config.Settings) error {
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		adopted, err := storageadmin.Adopt(ctx, offlineOptions(process, settings), *unfence, *source)
		if err != nil {
			return err
		}
		if adopted.NotBumped != nil {
			_, _ = fmt.Fprintf(process.Stderr, "before you serve it: %v\n", adopted.NotBumped)
		}
		if adopted.Lost != "" {
			_, _ = fmt.Fprintf(process.Stderr, "without the key, these were given up: %s\n", adopted.Lost)
		}
		empty := ""
		if adopted.Empty {
			empty = ", which is empty"
		}
		_, err = fmt.Fprintf(process.Stdout, "data directory %s now belongs to cluster %s, in %s%s\n",
			settings.DataDir, adopted.Cluster, adopted.Backend, empty)
		return err
	})
}

func bumpRevisionCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "bump-revision",
		Short: "Make every client list again, after the store went back in time",
		Long: `Raise the revision of a stopped server's store beyond any that it can have handed out, and drop its
history. No object changes. Every watch then gets 410, and its client lists again.

Run it after putting back a snapshot, a dump or a copied file, if no host saw the history that was lost.
An external etcd can be raised only by its own tools, so for that the command prints what to run.`,
		Example: "  bulkhead storage bump-revision --config config.yaml",
	}
	return withSettings(command, process, func(settings *config.Settings) error {
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		bumped, err := storageadmin.BumpRevision(ctx, offlineOptions(process, settings))
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(process.Stdout, "raised the revision of %s from %d to %d, for data directory %s\n",
			bumped.Backend, bumped.From, bumped.To, settings.DataDir)
		return err
	})
}
