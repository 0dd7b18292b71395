package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/access/revocation"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

// allKeys stands for each key that the cluster keeps.
const allKeys keyring.Kind = "all"

func keysCommand(process Process) *cobra.Command {
	return group("keys", "Show, rotate and revoke keys",
		listKeysCommand(process), rotateCommand(process), retireCommand(process), revokeCommand(process))
}

func listKeysCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "Show the cluster's keys, which hosts have them, and who is revoked",
		Example: "  bulkhead keys list --config config.yaml",
	}
	return withSettings(command, process, func(settings *config.Settings) error {
		list, err := listKeys(command.Context(), settings.DataDir)
		if err != nil {
			return err
		}
		if list.Warning != "" {
			_, _ = fmt.Fprintln(process.Stderr, "warning:", list.Warning)
		}
		ctx, dataDir := command.Context(), settings.DataDir
		revoked, err := askServer[[]revocation.Revocation](ctx, dataDir, http.MethodGet, routes.RevocationsPath, nil)
		if err != nil {
			return fmt.Errorf("asking the server on data directory %s whom it has revoked: %w", dataDir, err)
		}
		_, err = io.WriteString(process.Stdout, keyTables(list)+revocationTable(*revoked).String())
		return err
	})
}

func listKeys(ctx context.Context, dataDir string) (*routes.KeyList, error) {
	if err := requireServer(dataDir); err != nil {
		return nil, err
	}
	list, err := askServer[routes.KeyList](ctx, dataDir, http.MethodGet, routes.KeysPath, nil)
	if err != nil {
		return nil, fmt.Errorf("asking the server on data directory %s for its keys: %w", dataDir, err)
	}
	return list, nil
}

func keyTables(list *routes.KeyList) string {
	keys := table{{"KEY", "ID", "USE", "CREATED", "EXPIRES"}}
	for _, key := range list.Keys {
		expires := ""
		if !key.Expires.IsZero() {
			expires = key.Expires.Format(time.DateOnly)
		}
		keys = append(keys, []string{string(key.Kind), key.ID, key.Use, key.Created.Format(time.RFC3339), expires})
	}
	if list.SigningKeyFile != "" {
		keys = append(keys, []string{string(keyring.Account), list.SigningKeyFile, "current", "", ""})
	}
	hosts := table{{"HOST", "ADDRESS", "VERSION", "KEYS"}}
	for _, host := range list.Hosts {
		has := "behind"
		if host.Local {
			has = "from its flags"
		} else if host.UpToDate {
			has = "up to date"
		}
		hosts = append(hosts, []string{host.Name, host.Address, host.Version, has})
	}
	strangers := table{{"SERVERS WITHOUT THE KEYS"}}
	for _, stranger := range list.Strangers {
		strangers = append(strangers, []string{stranger})
	}
	return strings.TrimPrefix(keys.String()+hosts.String()+strangers.String(), "\n")
}

func rotateCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate KEY",
		Short: "Replace a key on every host, while they serve",
		Long: `Make a new key, wait until every live host has it, and then have them all use it. KEY is one of:

  cluster          seals the others. Running hosts add it to their pki/cluster.key; copy that file to stopped ones
  ca               signs certificates. The earlier CA is accepted until 'bulkhead keys retire ca'
  service-account  signs tokens. The earlier key is accepted until 'bulkhead keys retire service-account'
  sealing          seals Secrets, all of which are sealed again
  all              each of these in turn, as after a leak of a backup and its key

If the command is cut off, the hosts finish by themselves. Earlier backups need the cluster key of their time.`,
		Example: "  bulkhead keys rotate --config config.yaml sealing",
	}
	choices := append(slices.Clone(keyring.Kinds), allKeys)
	return withKind(command, process, choices, func(ctx context.Context, kind keyring.Kind, dataDir string) error {
		list, err := listKeys(ctx, dataDir)
		if err != nil {
			return err
		}
		kinds := []keyring.Kind{kind}
		if kind == allKeys {
			kinds = slices.DeleteFunc(slices.Clone(keyring.Kinds), func(kind keyring.Kind) bool {
				return !slices.ContainsFunc(list.Keys, func(key routes.KeyInfo) bool {
					return key.Kind == kind && key.Use == "current"
				})
			})
		}
		for _, kind := range kinds {
			if err := changeKeys(ctx, process, dataDir, routes.RotatePath, kind); err != nil {
				return fmt.Errorf("rotating the %s key: %w", kind, err)
			}
			if next := afterRotation(kind, dataDir); next != "" {
				_, _ = fmt.Fprintln(process.Stderr, next)
			}
		}
		return nil
	})
}

func afterRotation(kind keyring.Kind, dataDir string) string {
	switch kind {
	case keyring.Cluster:
		return "copy " + keyring.KeyFile(dataDir) + " to every host that is stopped, and to wherever you keep the key"
	case keyring.Authority:
		return "once every client has a new kubeconfig, run 'bulkhead keys retire ca'"
	case keyring.Account:
		return "to end the tokens of the earlier key, run 'bulkhead keys retire service-account'"
	}
	return ""
}

func retireCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "retire KEY",
		Short: "Stop accepting the earlier CAs, or the earlier ServiceAccount keys",
		Long: `Have every host refuse what the keys from before the last rotation have signed. KEY is one of:

  ca               ends their client certificates, and the kubeconfigs that trust only them
  service-account  ends their tokens, also those that Pods have mounted

This can't be undone.`,
		Example: "  bulkhead keys retire --config config.yaml ca",
	}
	choices := []keyring.Kind{keyring.Authority, keyring.Account}
	return withKind(command, process, choices, func(ctx context.Context, kind keyring.Kind, dataDir string) error {
		if err := requireServer(dataDir); err != nil {
			return err
		}
		if err := changeKeys(ctx, process, dataDir, routes.RetirePath, kind); err != nil {
			return fmt.Errorf("retiring the earlier %s keys: %w", kind, err)
		}
		return nil
	})
}

// withKind is withSettings for a command whose one argument is among choices.
func withKind(
	command *cobra.Command, process Process, choices []keyring.Kind,
	run func(ctx context.Context, kind keyring.Kind, dataDir string) error,
) *cobra.Command {
	withSettings(command, process, func(settings *config.Settings) error {
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		return run(ctx, keyring.Kind(command.Flags().Arg(0)), settings.DataDir)
	})
	command.Args = func(_ *cobra.Command, arguments []string) error {
		if len(arguments) != 1 || !slices.Contains(choices, keyring.Kind(arguments[0])) {
			return fmt.Errorf("expected one of the keys %q, as in '%s %s'",
				choices, command.CommandPath(), keyring.Authority)
		}
		return nil
	}
	return command
}

func changeKeys(ctx context.Context, process Process, dataDir, path string, kind keyring.Kind) error {
	query := url.Values{routes.KeyParameter: {string(kind)}}
	content, err := callServer(ctx, dataDir, http.MethodPost, path+"?"+query.Encode(), nil)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.code == http.StatusBadRequest {
		return errors.New(refused.message)
	} else if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	for events := json.NewDecoder(content); ; {
		var event routes.KeyEvent
		switch err := events.Decode(&event); {
		case err != nil:
			return fmt.Errorf("the answer was cut off, and 'bulkhead keys list' shows how far it came: %w",
				cmp.Or(ctx.Err(), err))
		case event.Error != "":
			return errors.New(event.Error)
		case event.Done != "":
			_, err := fmt.Fprintln(process.Stdout, event.Done)
			return err
		}
		_, _ = fmt.Fprintln(process.Stderr, event.Progress)
	}
}
