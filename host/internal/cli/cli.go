package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

// Process is what the commands use of their surroundings.
type Process struct {
	Environment    []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run executes a command line and returns its exit code. A failure is one message on Stderr.
func Run(arguments []string, process Process) int {
	root := group("bulkhead", "A Kubernetes API server in watertight compartments",
		serveCommand(process),
		statusCommand(process),
		reloadCommand(process),
		group("config", "Work with the settings", checkCommand(process)),
		envtestCommand(process),
		kubeconfigCommand(process),
		certificateCommand(process),
		keysCommand(process),
		group("storage", "Move, back up, restore and compact the data",
			append(storageCommands(process), compactCommand(process))...),
		versionCommand(),
	)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", config.FlagError(err), command.CommandPath())
	})
	root.SetArgs(arguments)
	root.SetOut(process.Stdout)
	root.SetErr(process.Stderr)
	return process.exitCode(root.Execute())
}

func (p Process) exitCode(err error) int {
	if err != nil {
		_, _ = fmt.Fprintln(p.Stderr, "bulkhead:", err)
		return 1
	}
	return 0
}

// group is a command that only holds others. Left to itself, cobra would answer a mistyped
// subcommand with help and success.
func group(name, summary string, members ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use:                        name,
		Short:                      summary,
		Args:                       noArguments,
		SuggestionsMinimumDistance: 2,
		RunE:                       func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(members...)
	return command
}

func noArguments(command *cobra.Command, arguments []string) error {
	if len(arguments) == 0 {
		return nil
	}
	if near := command.SuggestionsFor(arguments[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean '%s %s'?", arguments[0], command.CommandPath(), near[0])
	}
	switch {
	case command.HasSubCommands():
		return fmt.Errorf("unknown command %s; see '%s --help'",
			configdecode.Quote(arguments[0]), command.CommandPath())
	case command.Flags().Changed("set"):
		return errors.New("unexpected argument, which is not shown since it may be part of a secret; " +
			"write --set 'KEY=VALUE' as one argument, and a settings file as --config FILE")
	case command.Flags().Lookup("config") != nil:
		return fmt.Errorf("unexpected argument %s; a settings file is given as --config FILE",
			configdecode.Quote(arguments[0]))
	default:
		return fmt.Errorf("unexpected argument %s", configdecode.Quote(arguments[0]))
	}
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the versions of Bulkhead and of the Kubernetes API that it serves",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			info := version.Info()
			build := info.GoVersion + " " + info.Platform
			if info.GitCommit != "" {
				build += fmt.Sprintf(", commit %.12s (%s)", info.GitCommit, info.GitTreeState)
			}
			_, err := fmt.Fprintf(command.OutOrStdout(), "Bulkhead v%s\nKubernetes v%s\n%s\n",
				version.Bulkhead, version.Kubernetes, build)
			return err
		},
	}
}

// untilSignalled returns a context that the first SIGINT or SIGTERM cancels. A second one exits at
// once, and the plugins follow when their lifelines close.
func untilSignalled(stderr io.Writer) (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		if _, again := <-signals; again {
			_, _ = fmt.Fprintln(stderr, "bulkhead: stopped at once by a second signal")
			os.Exit(1)
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
	}
}
