package cli

import (
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/server"
)

func serveCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the API server",
		Long: `Run the API server until SIGINT or SIGTERM. Once it is ready, it prints the line that
points kubectl at it. SIGHUP makes it read its settings again, as 'bulkhead reload' does.

Settings come from the defaults, then --config, then BULKHEAD_* variables, then the other flags.`,
		Example: "  bulkhead serve --data-dir /tmp/cluster --listen 127.0.0.1:0 --set log.level=debug",
	}
	return withSources(command, process, func(sources config.Sources, settings *config.Settings) error {
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		return server.Run(ctx, server.Options{
			Settings: settings,
			Sources:  sources,
			Reloads:  hangUps(),
			Logger:   newLogger(settings.Log, process.Stderr),
			Ready: func() {
				kubeconfig := datadir.Kubeconfig(settings.DataDir)
				_, _ = fmt.Fprintf(process.Stdout, "export KUBECONFIG=%s\n", shellQuote(kubeconfig))
			},
		})
	})
}

// hangUps is never stopped: a SIGHUP in the last moment of a run would otherwise decide its exit status.
func hangUps() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	return signals
}

var shellSafe = regexp.MustCompile(`^[A-Za-z0-9_@%+=,./-]+$`)

func shellQuote(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
