package cli

import (
	"errors"
	"io"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// withSettings gives command the flags that choose settings, and makes it run with the result.
func withSettings(command *cobra.Command, process Process, run func(*config.Settings) error) *cobra.Command {
	return withSources(command, process, func(_ config.Sources, settings *config.Settings) error {
		return run(settings)
	})
}

// withSources is withSettings for a command that also needs to know where they came from.
func withSources(
	command *cobra.Command, process Process, run func(config.Sources, *config.Settings) error,
) *cobra.Command {
	flags := command.Flags()
	files := flags.StringArray("config", nil, "read settings from the YAML `FILE`")
	dataDir := flags.String("data-dir", "", "the data directory `DIR` (default ./data)")
	listen := flags.String("listen", "", "serve HTTPS on `HOST:PORT` (default 127.0.0.1:6443)")
	sets := flags.StringArray("set", nil, "override one setting, as `KEY=YAML`; may be repeated")

	command.Args = noArguments
	command.RunE = func(*cobra.Command, []string) error {
		sources := config.Sources{Environment: process.Environment, Sets: *sets}
		if flags.Changed("config") {
			if len(*files) != 1 || (*files)[0] == "" {
				return errors.New("--config takes the path of one file; use --set to override parts of it")
			}
			sources.File = (*files)[0]
		}
		if flags.Changed("data-dir") {
			sources.Flags = append(sources.Flags, config.Value{Source: "--data-dir", Key: "dataDir", Value: *dataDir})
		}
		if flags.Changed("listen") {
			sources.Flags = append(sources.Flags, config.Value{Source: "--listen", Key: "listen", Value: *listen})
		}
		settings, err := config.Load(sources)
		if err != nil {
			return err
		}
		return run(sources, settings)
	}
	return command
}

func newLogger(settings config.Log, output io.Writer) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{
		Level:      hclog.LevelFromString(settings.Level),
		JSONFormat: settings.Format == "json",
		Output:     output,
	})
}
