package transcripts

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/transcript"
)

// TestOptionalAdmission plays the scripts that need other admission plugins than the default ones.
func TestOptionalAdmission(t *testing.T) {
	t.Parallel()
	playOptionalAdmission(t, nil)
}

func playOptionalAdmission(t *testing.T, storage []string) {
	const (
		enable = "NodeRestriction,AlwaysPullImages,DenyServiceExternalIPs,EventRateLimit,ExtendedResourceToleration," +
			"LimitPodHardAntiAffinityTopology,NamespaceAutoProvision,OwnerReferencesPermissionEnforcement,PodNodeSelector,PodTolerationRestriction"
		disable = "ServiceAccount,DefaultTolerationSeconds"
	)
	folder, err := filepath.Abs("testdata/admission/optional")
	if err != nil {
		t.Fatal(err)
	}
	configFile := filepath.Join(folder, "admission.yaml")

	var server harness.Endpoint
	decide := checkBulkhead
	if *record || *reference {
		server = harness.StartReference(t, harness.ReferenceOptions{Args: []string{
			"--enable-admission-plugins=" + enable, "--disable-admission-plugins=" + disable, "--admission-control-config-file=" + configFile,
		}}).Endpoint
		if decide = checkReference; *record {
			decide = keepAnswer
		}
	} else {
		server = harness.StartBulkhead(t, harness.Options{Set: append(storage,
			"admission={enable: ["+enable+"], disable: ["+disable+"], configFile: "+strconv.Quote(configFile)+"}",
		)}).Endpoint
	}
	for _, name := range []string{"optional-plugins", "node-restriction"} {
		t.Run(name, func(t *testing.T) {
			script, err := transcript.Load(filepath.Join(folder, name+".txt"))
			if err != nil {
				t.Fatal(err)
			}
			play(t, server, script, decide)
		})
	}
}
