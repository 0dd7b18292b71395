package harness

import (
	"os"
	"strings"
	"testing"
)

func TestTheQuickTierGetsNoTool(t *testing.T) {
	t.Setenv(tierVariable, "quick")
	_, etcdErr := LaunchEtcd()
	_, kubectlErr := new(Bulkhead).Kubectl("version", "--client").Run()
	for _, err := range []error{etcdErr, kubectlErr} {
		if err == nil || !strings.Contains(err.Error(), "_Slow") {
			t.Errorf("got %v, want a refusal that names the remedy", err)
		}
	}
}

func TestARaceInTheLogFailsClose(t *testing.T) {
	const log = "ready\n==================\nWARNING: DATA RACE\nWrite at 0x01\n==================\nstopped\n"
	b := &Bulkhead{dir: t.TempDir()}
	if err := os.WriteFile(b.logPath(), []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := b.Close(); err == nil || !strings.HasSuffix(err.Error(), "\nWrite at 0x01") {
		t.Errorf("got %v, want the report", err)
	}
}
