package dropin

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestExampleOperatorsSuite(t *testing.T) {
	t.Parallel()
	root, err := harness.Root()
	check(t, err)
	example, suite := filepath.Join(root, "examples", "operator"), filepath.Join(t.TempDir(), "suite")
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-C", example, "-vet=off", "-ldflags=-w", "-c", "-o", suite).CombinedOutput(); err != nil {
		t.Fatalf("building the suite: %v\n%s", err, output)
	}
	const cleanUp = "BULKHEAD_PLUGINS__CONTROLLERS__ENABLED=true"
	for name, c := range map[string]struct {
		environment []string
		// outcome is that of the tests which need clean-up.
		outcome string
	}{
		"kube-apiserver":         {[]string{"KUBEBUILDER_ASSETS=" + filepath.Dir(tool(t, "tools/kube-apiserver"))}, "SKIP"},
		"Bulkhead":               {[]string{"KUBEBUILDER_ASSETS=" + assets(t)}, "SKIP"},
		"Bulkhead with clean-up": {[]string{"KUBEBUILDER_ASSETS=" + assets(t), cleanUp}, "PASS"},
	} {
		t.Run(name, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), suite, "-test.v", "-test.timeout="+timeout.String())
			command.Dir, command.Env = example, append(c.environment, "HOME="+t.TempDir())
			output, err := command.CombinedOutput()
			if err != nil || !strings.Contains(string(output), "--- PASS: TestWebhook") || !strings.Contains(string(output), "--- "+c.outcome+": TestCleanUp") {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}
