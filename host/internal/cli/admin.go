package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

// refusal is a server's answer other than 200.
type refusal struct {
	code    int
	message string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("%d %s: %s", r.code, http.StatusText(r.code), r.message)
}

// requireServer comes before askServer: a kubeconfig outlives its server, and another program may
// have that port by now.
func requireServer(dataDir string) error {
	running, err := datadir.InUse(dataDir)
	if err != nil {
		return fmt.Errorf("reading the data directory: %w", err)
	}
	if !running {
		return fmt.Errorf("no server is running on data directory %s; start one with 'bulkhead serve', "+
			"or name its directory with --data-dir", dataDir)
	}
	return nil
}

// askServer is callServer for an answer in JSON.
func askServer[Answer any](ctx context.Context, dataDir, method, path string, body []byte) (*Answer, error) {
	content, err := callServer(ctx, dataDir, method, path, body)
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }()
	answer := new(Answer)
	return answer, json.NewDecoder(content).Decode(answer)
}

// callServer makes a request, as its administrator, of the server that runs on a data directory.
func callServer(ctx context.Context, dataDir, method, path string, body []byte) (io.ReadCloser, error) {
	kubeconfig, err := clientcmd.LoadFromFile(datadir.Kubeconfig(dataDir))
	if err != nil {
		return nil, err
	}
	access, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	access.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // The server is on this machine.
	client, err := rest.HTTPClientFor(access)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, access.Host+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer func() { _ = response.Body.Close() }()
		var failure struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&failure) // The code alone will do.
		return nil, &refusal{code: response.StatusCode, message: failure.Message}
	}
	return response.Body, nil
}
