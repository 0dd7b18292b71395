package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/access/revocation"
	"github.com/bulkhead-project/bulkhead/host/internal/cli/storageadmin"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

func revokeCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "revoke --user NAME",
		Short: "Shut all of a user's client certificates out",
		Long: `Shut out every client certificate that a user has so far, whoever issued it. Within 5 s every host
refuses them, and has closed their watches and other open requests. The server may be running or stopped.

A kubeconfig that 'bulkhead kubeconfig' prints afterwards works. If admin.kubeconfig has leaked, revoke the
user admin: each host then writes itself a new one.`,
		Example: "  bulkhead keys revoke --user alice",
	}
	users := command.Flags().StringArray("user", nil, "the user's `NAME`, which is the certificates' common name")
	return withSettings(command, process, func(settings *config.Settings) error {
		user, err := theOne("user", *users)
		if err == nil {
			err = pki.CheckUser(user)
		}
		if err != nil {
			return err
		}
		ctx, release := untilSignalled(process.Stderr)
		defer release()
		if err := revoke(ctx, process, settings, user); err != nil {
			return fmt.Errorf("revoking the certificates of %q: %w", user, err)
		}
		_, err = fmt.Fprintf(process.Stdout, "revoked every certificate of user %q\n"+
			"What its holder has made stays: look through the role bindings, and rotate the ServiceAccount key "+
			"if it could fetch tokens.\n", user)
		return err
	})
}

func revoke(ctx context.Context, process Process, settings *config.Settings, user string) error {
	running, err := datadir.InUse(settings.DataDir)
	if err != nil {
		return fmt.Errorf("reading the data directory: %w", err)
	}
	if running {
		body, _ := json.Marshal(routes.RevokeRequest{User: user}) // Text always encodes.
		_, err = askServer[revocation.Revocation](ctx, settings.DataDir, http.MethodPost, routes.RevocationsPath, body)
		return err
	}
	work := func(keys storecopy.Keyspace, _ datadir.Backend) error {
		// An empty store is nearly always the wrong one.
		if _, err := keys.Readable(ctx); err != nil {
			return err
		}
		list, err := openRevocations(settings, keys)
		if err == nil {
			_, err = list.Revoke(ctx, user, "")
		}
		return err
	}
	return storageadmin.WithStore(ctx, offlineOptions(process, settings), work)
}

func openRevocations(settings *config.Settings, keys storecopy.Keyspace) (*revocation.List, error) {
	dir := datadir.PKI(settings.DataDir)
	return revocation.Open(revocation.Options{Dir: dir, Store: keys.Store, Prefix: keys.Prefix})
}

func revocationTable(revocations []revocation.Revocation) table {
	rows := table{{"REVOKED USER", "TIME", "BY", "MARK OF LATER CERTIFICATES"}}
	for _, r := range revocations {
		row := []string{strconv.Quote(r.User), "", "", r.Mark().String()}
		if !r.Time.IsZero() {
			row[1] = r.Time.Format(time.RFC3339)
		}
		if r.By != "" {
			row[2] = strconv.Quote(r.By)
		}
		rows = append(rows, row)
	}
	return rows
}
