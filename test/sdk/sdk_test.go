// Package sdk checks the SDK's promises to plugins that are built elsewhere, or were built earlier.
package sdk

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func root(t *testing.T) string {
	t.Helper()
	dir, err := harness.Root()
	check(t, err)
	return dir
}

// shell runs programs in a folder, with more in their environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(s.t.Context(), program, args...)
	command.Dir, command.Env, command.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	stdout, err := command.Output()
	if err != nil {
		s.t.Fatalf("%s in %s: %v\n%s%s", command, s.dir, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// await polls until what read returns matches the pattern.
func await(t *testing.T, pattern string, read func() string) {
	t.Helper()
	var last string
	matches := func(context.Context) (bool, error) {
		last = read()
		return regexp.MatchString(pattern, last)
	}
	if err := wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, matches); err != nil {
		t.Fatalf("waiting for %s: %v, with\n%s", pattern, err, last)
	}
}

func awaitStatus(t *testing.T, b *harness.Bulkhead, pattern string, flags ...string) {
	t.Helper()
	await(t, pattern, func() string {
		result, err := b.Run(append([]string{"status"}, flags...)...)
		check(t, err)
		return result.Stdout + result.Stderr
	})
}

// get makes one request, where client-go would repeat one that is refused.
func get(t *testing.T, b *harness.Bulkhead, user harness.User, path string, code int) (http.Header, string) {
	t.Helper()
	client, err := rest.HTTPClientFor(b.Config(user))
	check(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, b.URL+path, nil)
	check(t, err)
	response, err := client.Do(request)
	check(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	if response.StatusCode != code {
		t.Fatalf("GET %s as %s gave %s, want %d: %s", path, user, response.Status, code, body)
	}
	return response.Header, string(body)
}
