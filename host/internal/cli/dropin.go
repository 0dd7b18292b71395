package cli

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/kubeflags"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/host/internal/server"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
)

// RunAs is Run, unless the program was called by kube-apiserver's name: it then takes that one's flags.
func RunAs(program string, arguments []string, process Process) int {
	if filepath.Base(program) != kubeflags.Name {
		return Run(arguments, process)
	}
	return process.exitCode(standIn(arguments, process))
}

func standIn(arguments []string, process Process) error {
	command, err := kubeflags.Parse(arguments)
	switch {
	case err != nil:
		return err
	case command.Help:
		_, err = io.WriteString(process.Stdout, kubeflags.Usage())
		return err
	case command.Version:
		_, err = fmt.Fprintf(process.Stdout, "Kubernetes v%s\nBulkhead v%s\n", version.Kubernetes, version.Bulkhead)
		return err
	}

	ctx, release := untilSignalled(process.Stderr)
	defer release()
	reloads := hangUps()
	scratch, err := supervisor.OpenScratch()
	if err != nil {
		return fmt.Errorf("making a private folder: %w; set TMPDIR to a writable one", err)
	}
	defer scratch.Remove()
	sources, err := command.Sources(process.Environment, scratch.Path)
	if err != nil {
		return err
	}
	settings, err := config.Load(sources)
	if err != nil {
		return err
	}
	logger := newLogger(settings.Log, process.Stderr)
	for _, warning := range command.Warnings {
		logger.Warn(warning)
	}
	return server.Run(ctx, server.Options{
		Settings: settings, Sources: sources, Reloads: reloads, Logger: logger,
		Ready: scratch.Remember, LocalKeys: true,
	})
}
