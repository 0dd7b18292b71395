package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

const statusTimeout = 10 * time.Second

func statusCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the running server's plugins, store, hooks, loops and tasks",
		Long:  "Show the plugins, store, hooks, loops and tasks of the server that runs on the data directory.",
	}
	output := command.Flags().StringP("output", "o", "table", "the `FORMAT`: table or json")
	return withSettings(command, process, func(settings *config.Settings) error {
		if *output != "table" && *output != "json" {
			return fmt.Errorf("--output must be table or json, but is %q", *output)
		}
		status, err := fetchStatus(command.Context(), settings.DataDir)
		if err != nil {
			return err
		}
		if *output == "json" {
			encoder := json.NewEncoder(process.Stdout)
			encoder.SetIndent("", "  ")
			return encoder.Encode(status)
		}
		_, err = io.WriteString(process.Stdout, statusTables(status, time.Now()))
		return err
	})
}

func fetchStatus(ctx context.Context, dataDir string) (*routes.Status, error) {
	if err := requireServer(dataDir); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	const path = routes.StatusPath + "?" + routes.MeasureParameter
	status, err := askServer[routes.Status](ctx, dataDir, http.MethodGet, path, nil)
	if err != nil {
		return nil, fmt.Errorf("a server holds data directory %s but gave no status, "+
			"as happens early in a start or late in a stop: %w", dataDir, err)
	}
	return status, nil
}
