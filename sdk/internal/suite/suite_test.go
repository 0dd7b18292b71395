package suite_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// flaw is a way to break a plugin, and the check that has to find it.
type flaw struct {
	name string
	// check is the suite's subtest, and complaint is part of what it must say.
	check, complaint string
}

// rejects runs a suite on a plugin with each flaw. A *testing.T can't fail without failing its
// parents, so that happens in a child process, which runs the flaw's check alone.
func rejects(t *testing.T, run func(t *testing.T, flaw string), flaws ...flaw) {
	const inChild = "BULKHEAD_TEST_FLAWED_PLUGIN"
	for _, f := range flaws {
		t.Run(f.name, func(t *testing.T) {
			if os.Getenv(inChild) != "" {
				run(t, f.name)
				return
			}
			t.Parallel()
			name := t.Name() + "/" + strings.ReplaceAll(f.check, " ", "_")
			pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", pattern, "-test.timeout", "2m")
			child.Env = append(os.Environ(), inChild+"=1")
			output, err := child.CombinedOutput()
			failed := err != nil && strings.Contains(string(output), "--- FAIL: "+name+" ")
			if !failed || !strings.Contains(string(output), f.complaint) {
				t.Errorf("want %q to fail with %q, but the suite ended with %v:\n%s", f.check, f.complaint, err, output)
			}
		})
	}
}
