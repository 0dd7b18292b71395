package cli

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/server"
)

func serveCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the API server",
		Long: `Run the API server until SIGINT or SIGTERM. Once it is ready, it prints the line that points kubectl at it.

Settings come from the defaults, then --config, then BULKHEAD_* variables, then the other flags.`,
		Example: "  bulkhead serve --data-dir /tmp/cluster --listen 127.0.0.1:0 --set log.level=debug",
	}
	return withSettings(command, process, func(settings *config.Settings) error {
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		return server.Run(ctx, server.Options{
			Settings: settings,
			Logger:   newLogger(settings.Log, process.Stderr),
			Ready: func() {
				_, _ = fmt.Fprintf(process.Stdout, "export KUBECONFIG=%s\n", shellQuote(datadir.Kubeconfig(settings.DataDir)))
			},
		})
	})
}

var shellSafe = regexp.MustCompile(`^[A-Za-z0-9_@%+=,./-]+$`)

func shellQuote(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
