package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/server"
)

func checkCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "check",
		Short: "Check the settings without serving",
		Long: `Check the settings, the chain's order and the files that they name, and ask each plugin whether it
accepts its config.

It opens no port and writes nothing to the data directory, so it is safe beside a running server.`,
	}
	return withSettings(command, process, func(settings *config.Settings) error {
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		if err := server.Check(ctx, settings, newLogger(settings.Log, process.Stderr)); err != nil {
			return err
		}
		_, err := fmt.Fprintf(process.Stdout, "ok: listen %s, dataDir %s, storage %s\n",
			settings.Listen, settings.DataDir, settings.Plugins[config.StoragePlugin].Use)
		return err
	})
}
