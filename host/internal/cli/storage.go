package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/cli/storageadmin"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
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
		if len(arguments) != 1 || arguments[0] == "" {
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
