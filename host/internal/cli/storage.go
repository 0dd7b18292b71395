package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/cli/storageadmin"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

const progressInterval = time.Second

// storageCommands are those that move, copy or rebind a data directory's store.
func storageCommands(process Process) []*cobra.Command {
	return []*cobra.Command{
		migrateCommand(process), backupCommand(process), restoreCommand(process),
		adoptCommand(process), bumpRevisionCommand(process),
	}
}

func migrateCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "migrate --to FILE",
		Short: "Copy a stopped server's data to another backend",
		Long: `Copy a stopped server's data to the empty backend that the settings in FILE name, compare the two,
and bind the data directory to the new one.

The other flags and BULKHEAD_* variables describe the source. Only --data-dir holds for both.
The source keeps its data, but is fenced: hosts that share it stop, and none serves it again.
If the command is cut off, run it again.`,
		Example: "  bulkhead storage migrate --config etcd.yaml --to sqlite.yaml",
	}
	to := command.Flags().String("to", "", "the settings `FILE` that names the new backend")
	replaceStale := command.Flags().Bool("replace-stale", false,
		"overwrite a target that this data directory was once migrated from")
	return withSources(command, process, func(sources config.Sources, settings *config.Settings) error {
		target, err := targetSettings(*to, sources, settings)
		if err != nil {
			return err
		}
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		backend, err := storageadmin.Migrate(ctx, offlineOptions(process, settings), target, *replaceStale)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(process.Stdout, "migrated to %s, for data directory %s; "+
			"the source keeps its data, and is now stale\nbulkhead serve --config %s --data-dir %s\n",
			backend, settings.DataDir, shellQuote(*to), shellQuote(settings.DataDir))
		return err
	})
}

// targetSettings reads the file alone: variables and --set would lay the source's storage over it.
func targetSettings(file string, sources config.Sources, source *config.Settings) (*config.Settings, error) {
	if file == "" {
		return nil, errors.New("--to FILE is required: the settings that name the new backend, such as plugins: " +
			"{storage: {use: storage-sqlite}}")
	}
	target, err := config.Load(config.Sources{File: file, Flags: sources.Flags})
	if err != nil {
		return nil, fmt.Errorf("--to: %w", err)
	}
	defaults, err := config.Load(config.Sources{})
	if err != nil {
		return nil, err
	}
	if target.DataDir != source.DataDir && target.DataDir != defaults.DataDir {
		return nil, fmt.Errorf("dataDir is %s in the source's settings and %s in %s; "+
			"a migration stays in one data directory, so make them the same, or give --data-dir",
			source.DataDir, target.DataDir, file)
	}
	target.DataDir, target.PluginDir = source.DataDir, cmp.Or(target.PluginDir, source.PluginDir)
	return target, nil
}

func backupCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write all data, at one revision, to a file",
		Long: `Write all data, at one revision, to FILE. The server may be running or stopped.

The file holds every Secret, and has mode 0600. It does not hold the keys in the data directory's pki folder.
It never replaces a backup of another cluster.`,
		Example: "  bulkhead storage backup --config config.yaml cluster.backup",
	}
	return withFile(command, process, func(ctx context.Context, path string, settings *config.Settings) error {
		running, err := datadir.InUse(settings.DataDir)
		if err != nil {
			return fmt.Errorf("reading the data directory: %w", err)
		}
		options := offlineOptions(process, settings)
		saved, err := backup.Save(ctx, path, func(output *os.File) error {
			if err := storageadmin.ShareWithOwner(output, settings.DataDir); err != nil {
				return err
			}
			if running {
				if record, _ := datadir.Read(settings.DataDir); record.Use != "" { // A store in memory has none.
					options.Opened(record.Backend)
				}
				return downloadBackup(ctx, settings.DataDir, output)
			}
			return storageadmin.Backup(ctx, options, output)
		})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(process.Stdout, "wrote %s: %d keys at revision %d, of cluster %s in data directory %s\n",
			path, saved.Keys, saved.Revision, saved.Cluster.ID, settings.DataDir)
		return err
	})
}

func downloadBackup(ctx context.Context, dataDir string, output io.Writer) error {
	content, err := callServer(ctx, dataDir, http.MethodPost, routes.BackupPath, nil)
	if err != nil {
		return fmt.Errorf("data directory %s is in use, but no server on it gave a backup: %w", dataDir, err)
	}
	defer func() { _ = content.Close() }()
	if _, err := io.Copy(output, content); err != nil {
		return fmt.Errorf("the backup was cut off, and no file was written (the server's log may say why): %w", err)
	}
	return nil
}

func restoreCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into an empty backend",
		Long: `Check FILE, load it into the empty backend that the settings name, and bind the data directory
to that backend.

The server must be stopped. Revisions jump ahead, so every client lists again.
If the command is cut off, run it again.`,
		Example: "  bulkhead storage restore --config config.yaml cluster.backup",
	}
	return withFile(command, process, func(ctx context.Context, path string, settings *config.Settings) error {
		if err := checkNamed(command, settings); err != nil {
			return err
		}
		// Opening a pipe would block, and a backup is read more than once.
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file", path)
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		verified, err := backup.Verify(ctx, file)
		if err != nil {
			return fmt.Errorf("%s: %w; nothing was written", path, err)
		}
		restored, err := storageadmin.Restore(ctx, offlineOptions(process, settings), verified)
		if err != nil {
			return err
		}
		if restored.Before != "" {
			_, _ = fmt.Fprintf(process.Stderr, "the data directory has left cluster %s\n", restored.Before)
		}
		_, err = fmt.Fprintf(process.Stdout, "restored %d keys, as of %s, to %s, for cluster %s in data directory %s\n",
			verified.Keys, verified.Taken.Format(time.RFC3339), restored.Backend, restored.Cluster, settings.DataDir)
		return err
	})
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

// withFile is withSettings for a command whose one argument is a backup's path.
func withFile(
	command *cobra.Command, process Process, run func(context.Context, string, *config.Settings) error,
) *cobra.Command {
	withSettings(command, process, func(settings *config.Settings) error {
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		return run(ctx, command.Flags().Arg(0), settings)
	})
	command.Args = func(_ *cobra.Command, arguments []string) error {
		if len(arguments) != 1 || arguments[0] == "" || arguments[0] == "-" {
			return fmt.Errorf("expected the path of one backup file, as in '%s cluster.backup'", command.CommandPath())
		}
		return nil
	}
	return command
}

func offlineOptions(process Process, settings *config.Settings) storageadmin.Options {
	shown := time.Now()
	return storageadmin.Options{
		Settings: settings,
		Logger:   newLogger(settings.Log, process.Stderr),
		Opened: func(backend datadir.Backend) {
			_, _ = fmt.Fprintf(process.Stderr, "using %s, with data directory %s\n", backend, settings.DataDir)
		},
		Progress: func(progress storecopy.Progress) {
			if !progress.Done && time.Since(shown) < progressInterval {
				return
			}
			shown = time.Now()
			more := " so far"
			if progress.Done {
				more = ""
			}
			size := ""
			if progress.Bytes > 0 {
				size = fmt.Sprintf(" (%.1f MB)", float64(progress.Bytes)/1e6)
			}
			_, _ = fmt.Fprintf(process.Stderr, "%s %d keys%s%s\n", progress.Stage, progress.Keys, size, more)
		},
	}
}
