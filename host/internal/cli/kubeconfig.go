package cli

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

func kubeconfigCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "kubeconfig --user NAME",
		Short: "Print a kubeconfig for a user",
		Long: `Print a kubeconfig with a new client certificate and its key. The server must be running on this host.

The user may do only what roles grant to that name and those groups. 'bulkhead keys revoke' takes it back.`,
		Example: "  (umask 077; bulkhead kubeconfig --user alice --group developers --ttl 30d > alice.kubeconfig)",
	}
	flags := command.Flags()
	users := flags.StringArray("user", nil, "the user's `NAME`")
	groups := flags.StringArray("group", nil, "a `GROUP` of the user; may be repeated")
	server := flags.String("server", "", "the `URL` at which the user reaches the server (default from the settings)")
	ttl := ttlFlag(command)
	return withSettings(command, process, func(settings *config.Settings) error {
		user, err := theOne("user", *users)
		if err != nil {
			return err
		}
		if at, err := url.Parse(*server); *server != "" && (err != nil || at.Scheme != "https" || at.Hostname() == "") {
			return errors.New("--server must be a URL such as https://api.example.com:6443")
		}
		issued, key, err := placeOrder(process, settings, pki.Order{User: user, Groups: *groups}, *ttl)
		if err != nil {
			return err
		}
		if *server != "" {
			issued.Server = *server
		}
		content, err := issued.Kubeconfig(user, user+"@bulkhead", key)
		if err == nil {
			_, err = process.Stdout.Write(content)
		}
		return err
	})
}

func certificateCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "certificate --node NAME",
		Short: "Print a serving certificate for a kubelet",
		Long: `Print a new serving certificate and its key, in PEM. The server must be running on this host.

The kubelet takes that one file as both tlsCertFile and tlsPrivateKeyFile.`,
		Example: "  (umask 077; bulkhead certificate --node worker-1 --host 192.0.2.7 > kubelet.pem)",
	}
	nodes := command.Flags().StringArray("node", nil, "the node's `NAME`")
	hosts := command.Flags().StringArray("host", nil, "a further `NAME_OR_IP` of the node; may be repeated")
	ttl := ttlFlag(command)
	return withSettings(command, process, func(settings *config.Settings) error {
		node, err := theOne("node", *nodes)
		if err != nil {
			return err
		}
		issued, key, err := placeOrder(process, settings, pki.Order{Node: node, Hosts: *hosts}, *ttl)
		if err != nil {
			return err
		}
		content, err := issued.PEM(key)
		if err == nil {
			_, err = process.Stdout.Write(content)
		}
		return err
	})
}

// theOne refuses a repeated flag, of which all but the last would be dropped in silence.
func theOne(flag string, given []string) (string, error) {
	if len(given) != 1 || given[0] == "" {
		return "", fmt.Errorf("give --%s NAME, and only once", flag)
	}
	return given[0], nil
}

func ttlFlag(command *cobra.Command) *string {
	usual := fmt.Sprintf("%dd", pki.Lifetime/(24*time.Hour))
	return command.Flags().String("ttl", usual, "the `DURATION` for which the certificate works, as in 12h or 30d")
}

func parseTTL(text string) (time.Duration, error) {
	hours := text
	if digits, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			hours = fmt.Sprintf("%dh", days*24)
		}
	}
	ttl, err := time.ParseDuration(hours)
	if err != nil {
		return 0, fmt.Errorf("--ttl must be a duration with a unit, such as 12h or 30d, but is %q", text)
	}
	return ttl, nil
}

// placeOrder makes the key here, so that it never travels.
func placeOrder(
	process Process, settings *config.Settings, order pki.Order, ttl string,
) (issued *routes.Issued, key crypto.Signer, err error) {
	if order.Lifetime, err = parseTTL(ttl); err != nil {
		return nil, nil, err
	}
	if err := order.Check(); err != nil {
		return nil, nil, err
	}
	if err := requireServer(settings.DataDir); err != nil {
		return nil, nil, err
	}
	if key, err = pki.NewKey(); err != nil {
		return nil, nil, err
	}
	ctx, release := untilSignalled(process.Stderr)
	defer release()
	if issued, err = askToSign(ctx, settings.DataDir, order, key.Public()); err != nil {
		return nil, nil, fmt.Errorf("asking the server on data directory %s for a certificate: %w",
			settings.DataDir, err)
	}
	_, _ = fmt.Fprintf(process.Stderr, "the certificate works until %s\n", issued.Expires.Format(time.RFC3339))
	return issued, key, nil
}

func askToSign(
	ctx context.Context, dataDir string, order pki.Order, key crypto.PublicKey,
) (_ *routes.Issued, err error) {
	if order.PublicKey, err = x509.MarshalPKIXPublicKey(key); err != nil {
		return nil, err
	}
	var proven routes.ProvenOrder
	proven.Order, _ = json.Marshal(order) // Text, bytes and numbers always encode.
	if proven.Proof, err = pki.Proof(datadir.PKI(dataDir), proven.Order); err != nil {
		return nil, err
	}
	body, _ := json.Marshal(proven)
	return askServer[routes.Issued](ctx, dataDir, http.MethodPost, routes.CertificatesPath, body)
}
