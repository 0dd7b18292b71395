package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/server"
)

const statusTimeout = 10 * time.Second

func statusCommand(process Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the running server's plugins, hooks and loops",
		Long:  "Show the plugins, hooks and loops of the server that runs on the data directory.",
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

func fetchStatus(ctx context.Context, dataDir string) (*server.Status, error) {
	// The kubeconfig outlives its server, and another program may have that port by now.
	running, err := datadir.InUse(dataDir)
	if err != nil {
		return nil, fmt.Errorf("reading the data directory: %w", err)
	}
	if !running {
		return nil, fmt.Errorf("no server is running on data directory %s; start one with 'bulkhead serve', or name its directory with --data-dir", dataDir)
	}
	status, err := requestStatus(ctx, datadir.Kubeconfig(dataDir))
	if err != nil {
		return nil, fmt.Errorf("a server holds data directory %s but gave no status, as happens early in a start or late in a stop: %w", dataDir, err)
	}
	return status, nil
}

func requestStatus(ctx context.Context, kubeconfigPath string) (*server.Status, error) {
	kubeconfig, err := clientcmd.LoadFromFile(kubeconfigPath)
	if err != nil {
		return nil, err
	}
	access, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	access.Timeout = statusTimeout
	access.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // The server is on this machine.
	client, err := rest.HTTPClientFor(access)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, access.Host+server.StatusPath, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		var failure struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&failure) // The code alone will do.
		return nil, fmt.Errorf("%s: %s", response.Status, failure.Message)
	}
	var status server.Status
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil {
		return nil, err
	}
	return &status, nil
}
