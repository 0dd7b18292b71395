package kubeglobals

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
	"k8s.io/kubernetes/plugin/pkg/admission/defaulttolerationseconds"
)

// fixedGates steer machinery that Bulkhead has in one form only, or not at all.
var fixedGates = []featuregate.Feature{
	"APIServerIdentity", "APIServerWebhookAuthenticationToken", "APIServingWithRoutine",
	"AllowUnsafeMalformedObjectDeletion", "CBORServingAndStorage", "ClearingNominatedNodeNameAfterBinding",
	"ClientsAllowCBOR", "ClientsPreferCBOR", "ComponentFlagz", "ComponentStatusz", "ConcurrentWatchObjectDecode",
	"ConsistentListFromCacheSkipTimeoutFallback", "ConstrainedImpersonation", "CoordinatedLeaderElection",
	"DetectCacheInconsistency", "EtcdRangeStream", "ListFromCacheSnapshot", "RemoteRequestHeaderUID",
	"ShardedListAndWatch", "SizeBasedListCostEstimate", "StorageVersionAPI", "StorageVersionHash",
	"TokenRequestServiceAccountUIDValidation", "UnauthenticatedHTTP2DOSMitigation",
	"UnknownVersionInteroperabilityProxy", "WatchList",
}

// protectiveGates are the fixed ones that someone turns off in order to take a power away from clients.
var protectiveGates = []string{
	"AllowUnsafeMalformedObjectDeletion", "ConstrainedImpersonation", "RemoteRequestHeaderUID",
}

// setFeatureGates must run before anything reads a gate.
func setFeatureGates(gates map[string]bool, logger hclog.Logger) error {
	if len(gates) == 0 {
		return nil
	}
	asked := feature.DefaultMutableFeatureGate.DeepCopy()
	if err := asked.SetFromMap(gates); err != nil {
		return fmt.Errorf("featureGates: %w", err)
	}
	defaults, effective := feature.DefaultMutableFeatureGate.DeepCopy(), maps.Clone(gates)
	for _, gate := range fixedGates {
		name, fixed := string(gate), defaults.Enabled(gate)
		if asked.Enabled(gate) == fixed {
			continue
		}
		if slices.Contains(protectiveGates, name) {
			return fmt.Errorf("featureGates: %s can't be turned off; set it to true", name)
		}
		logger.Warn("a feature gate has no effect on the server itself", "gate", name, "stays", fixed)
	}
	// The host's own clients would otherwise speak an encoding that it does not serve.
	effective["ClientsAllowCBOR"], effective["ClientsPreferCBOR"] = false, false
	effective["CBORServingAndStorage"] = false
	return feature.DefaultMutableFeatureGate.SetFromMap(effective)
}

// setTolerations must run before admission is built. The imported plugin takes these only as flags.
func setTolerations(notReady, unreachable time.Duration) error {
	flags := pflag.NewFlagSet("tolerations", pflag.ContinueOnError)
	defaulttolerationseconds.RegisterFlags(flags)
	return flags.Parse([]string{
		"--default-not-ready-toleration-seconds=" + strconv.Itoa(int(notReady.Seconds())),
		"--default-unreachable-toleration-seconds=" + strconv.Itoa(int(unreachable.Seconds())),
	})
}
