package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/cli/storageadmin"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
)

func restoreCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into an empty backend",
		Long: `Check FILE, load it into the empty backend that the settings name, and bind the data directory
to that backend. With - the backup comes from standard input, by way of a file in TMPDIR.

Its key is looked for in FILE.key and in the data directory, unless --key-file names it. The cluster's kubeconfigs
and tokens then work again. Keys that the data directory has rotated or retired since the backup stay so.

The server must be stopped. Revisions jump ahead, so every client lists again.
If the command is cut off, run it again.`,
		Example: "  bulkhead storage restore --config config.yaml cluster.backup\n" +
			"  zcat cluster.backup.gz | bulkhead storage restore --config config.yaml --key-file cluster.key -",
	}
	source := keyFlags(command, "if the key is not found, restore all but the Secrets and keys that it has sealed")
	return withFile(command, process, func(ctx context.Context, path string, settings *config.Settings) error {
		if err := checkNamed(command, settings); err != nil {
			return err
		}
		var file *os.File
		var err error
		if path == stream {
			path = "standard input"
			file, err = spool(ctx, process.Stdin)
		} else {
			source.Beside = backup.KeyFile(path)
			file, err = openRegular(path)
		}
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		verified, err := backup.Verify(ctx, file)
		if err != nil {
			return fmt.Errorf("%s: %w; nothing was written", path, err)
		}
		restored, err := storageadmin.Restore(ctx, offlineOptions(process, settings), verified, *source)
		if err != nil {
			return err
		}
		if restored.Before != "" {
			_, _ = fmt.Fprintf(process.Stderr, "the data directory has left cluster %s\n", restored.Before)
		}
		keys := verified.Keys
		if restored.Lost != "" {
			keys = verified.Readable
			_, _ = fmt.Fprintf(process.Stderr, "without the key, these were given up: %s\n", restored.Lost)
		}
		_, err = fmt.Fprintf(process.Stdout, "restored %d keys, as of %s, to %s, for cluster %s in data directory %s\n",
			keys, verified.Taken.Format(time.RFC3339), restored.Backend, restored.Cluster, settings.DataDir)
		return err
	})
}

func keyFlags(command *cobra.Command, giveUp string) *storageadmin.KeySource {
	source := &storageadmin.KeySource{}
	command.Flags().StringVar(&source.File, "key-file", "", "read the cluster key from `PATH`")
	command.Flags().BoolVar(&source.GiveUp, "without-key", false, giveUp)
	command.MarkFlagsMutuallyExclusive("key-file", "without-key")
	return source
}

func openRegular(path string) (*os.File, error) {
	// Opening a pipe would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; give a stream as - on standard input", path)
	}
	return os.Open(path)
}

// spool copies a stream to a file with no name, since a backup is read more than once.
func spool(ctx context.Context, input io.Reader) (*os.File, error) {
	if file, ok := input.(*os.File); input == nil || ok && isTerminal(file) {
		return nil, errors.New("standard input is no backup; redirect it, or name a file")
	}
	file, err := os.CreateTemp("", "bulkhead-restore-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder with room for the backup", err)
	}
	copied := make(chan error, 1)
	go func() {
		err := os.Remove(file.Name())
		if err == nil {
			_, err = io.Copy(file, input)
		}
		copied <- err
	}()
	// A read of standard input can't be cancelled, but the process can end without it.
	select {
	case err = <-copied:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		_ = file.Close() // It has no name.
		return nil, fmt.Errorf("copying standard input to TMPDIR: %w; nothing was restored", err)
	}
	return file, nil
}

// checkNamed keeps a restore from making a data directory that nobody has named, and that the
// service, which may be given another on its command line, would never open.
func checkNamed(command *cobra.Command, settings *config.Settings) error {
	defaults, err := config.Load(config.Sources{})
	if err != nil || command.Flags().Changed("data-dir") || settings.DataDir != defaults.DataDir {
		return err
	}
	if record, err := datadir.Read(settings.DataDir); err != nil || record.Use != "" {
		return nil // Restore judges the record.
	}
	return fmt.Errorf("no server has run on the default data directory, %s, and nothing was written; "+
		"name the server's with --data-dir, even if it is that one", settings.DataDir)
}
