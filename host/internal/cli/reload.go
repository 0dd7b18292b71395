package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

func reloadCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "reload",
		Short: "Apply changed settings and plugins to the running server",
		Long: `Have the server that runs on the data directory read its settings again, as SIGHUP does, and report
what changed.

The server reads the file, variables and flags that it was started with. The flags here only say which server is meant.
A reload that fails changes nothing.`,
		Example: "  bulkhead reload --config config.yaml\n  bulkhead reload --data-dir /tmp/cluster",
	}
	return withSources(command, process, func(sources config.Sources, settings *config.Settings) error {
		if err := requireServer(settings.DataDir); err != nil {
			return fmt.Errorf("%w (dataDir can't change at a reload)", err)
		}
		reloaded, err := requestReload(command.Context(), settings.DataDir, sources)
		if refused, ok := errors.AsType[*refusal](err); ok && refused.code == http.StatusUnprocessableEntity {
			return fmt.Errorf("reload rejected, and nothing has changed: %s", refused.message)
		} else if err != nil {
			return fmt.Errorf("the server on data directory %s did not confirm the reload: %w", settings.DataDir, err)
		}
		for _, warning := range reloaded.Warnings {
			_, _ = fmt.Fprintln(process.Stderr, "warning:", warning)
		}
		_, err = io.WriteString(process.Stdout, describeReload(reloaded))
		return err
	})
}

func requestReload(ctx context.Context, dataDir string, sources config.Sources) (_ *routes.Reloaded, err error) {
	request := routes.ReloadRequest{Sets: sources.Sets}
	if sources.File != "" {
		if request.File, err = filepath.Abs(sources.File); err != nil {
			return nil, err
		}
	}
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	// There is no deadline, since a large store can take any time to open. The server gives up on a plugin
	// that is stuck, and the client's HTTP/2 pings on a server that has frozen.
	return askServer[routes.Reloaded](ctx, dataDir, http.MethodPost, routes.ReloadPath, body)
}

func describeReload(reloaded *routes.Reloaded) string {
	if len(reloaded.Settings)+len(reloaded.Plugins) == 0 {
		return "reloaded: no setting or plugin has changed, and the files that the settings name were read again\n"
	}
	text := "reloaded:\n"
	for _, key := range reloaded.Settings {
		text += "  changed " + key + "\n"
	}
	for _, change := range reloaded.Plugins {
		text += "  " + change.Action + " plugin " + change.Name
		if len(change.Changed) > 0 {
			text += " (" + strings.Join(change.Changed, ", ") + " changed)"
		}
		if change.PID != 0 {
			text += fmt.Sprintf(", pid %d", change.PID)
		}
		text += "\n"
	}
	return text
}
