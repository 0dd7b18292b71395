package kubeglobals

import (
	"errors"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/capabilities"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func TestConfigure(t *testing.T) {
	var output strings.Builder
	logger := hclog.New(&hclog.LoggerOptions{Output: &output, DisableTime: true})
	if err := Configure(&config.Settings{AllowPrivileged: true}, logger); err != nil {
		t.Fatal(err)
	}
	if !capabilities.Get().AllowPrivileged {
		t.Error("privileged containers are still forbidden")
	}

	for level, want := range map[hclog.Level]string{
		hclog.Info:  "[ERROR] failed: error=cause\n",
		hclog.Debug: "[ERROR] failed: error=cause\n[DEBUG] routine: key=value\n",
		hclog.Trace: "[ERROR] failed: error=cause\n[DEBUG] routine: key=value\n[TRACE] detail\n",
	} {
		output.Reset()
		logger.SetLevel(level)
		klog.ErrorS(errors.New("cause"), "failed")
		klog.InfoS("routine", "key", "value")
		klog.Background().V(maxVerbosity).Info("detail")
		klog.Background().V(8).Info("a request's body")
		if got := strings.ReplaceAll(output.String(), "] kubernetes: ", "] "); got != want {
			t.Errorf("at level %s: got %q, want %q", level, got, want)
		}
	}
}
