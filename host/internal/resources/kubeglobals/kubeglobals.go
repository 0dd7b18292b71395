// Package kubeglobals sets the process-wide state that the imported Kubernetes rules read. Importing it
// fills the scheme and the feature gates; nothing else in the host touches such globals.
package kubeglobals

import (
	"errors"
	"net"

	"github.com/go-logr/logr"
	"github.com/hashicorp/go-hclog"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	crdinstall "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/install"
	"k8s.io/klog/v2"
	apiserviceinstall "k8s.io/kube-aggregator/pkg/apis/apiregistration/install"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	_ "k8s.io/kubernetes/pkg/apis/admission/install"
	_ "k8s.io/kubernetes/pkg/apis/admissionregistration/install"
	_ "k8s.io/kubernetes/pkg/apis/apiserverinternal/install"
	_ "k8s.io/kubernetes/pkg/apis/apps/install"
	_ "k8s.io/kubernetes/pkg/apis/authentication/install"
	_ "k8s.io/kubernetes/pkg/apis/authorization/install"
	_ "k8s.io/kubernetes/pkg/apis/autoscaling/install"
	_ "k8s.io/kubernetes/pkg/apis/batch/install"
	_ "k8s.io/kubernetes/pkg/apis/certificates/install"
	_ "k8s.io/kubernetes/pkg/apis/coordination/install"
	_ "k8s.io/kubernetes/pkg/apis/core/install"
	_ "k8s.io/kubernetes/pkg/apis/discovery/install"
	_ "k8s.io/kubernetes/pkg/apis/events/install"
	_ "k8s.io/kubernetes/pkg/apis/extensions/install"
	_ "k8s.io/kubernetes/pkg/apis/flowcontrol/install"
	_ "k8s.io/kubernetes/pkg/apis/imagepolicy/install"
	_ "k8s.io/kubernetes/pkg/apis/lifecycle/install"
	_ "k8s.io/kubernetes/pkg/apis/networking/install"
	_ "k8s.io/kubernetes/pkg/apis/node/install"
	_ "k8s.io/kubernetes/pkg/apis/policy/install"
	_ "k8s.io/kubernetes/pkg/apis/rbac/install"
	_ "k8s.io/kubernetes/pkg/apis/resource/install"
	_ "k8s.io/kubernetes/pkg/apis/scheduling/install"
	_ "k8s.io/kubernetes/pkg/apis/storage/install"
	_ "k8s.io/kubernetes/pkg/apis/storagemigration/install"
	"k8s.io/kubernetes/pkg/capabilities"
	_ "k8s.io/kubernetes/pkg/features"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// These two groups come from modules of their own, which leave the choice of a scheme to the importer.
func init() {
	crdinstall.Install(legacyscheme.Scheme)
	apiserviceinstall.Install(legacyscheme.Scheme)
}

// Configure applies the settings that imported rules can only learn through globals, and sends what
// they write to klog to logger. It must run once, before any object is validated and before any
// goroutine logs through klog.
func Configure(settings *config.Settings, logger hclog.Logger) error {
	capabilities.Setup(settings.AllowPrivileged, 0)
	// Copy operations can double a document each, so a small JSON patch could otherwise fill memory.
	jsonpatch.AccumulatedCopySizeLimit = 3 << 20
	klog.SetLoggerWithOptions(logr.New(logSink{logger.Named("kubernetes")}), klog.ContextualLogger(true))
	if err := setFeatureGates(settings.FeatureGates, logger); err != nil {
		return err
	}
	return setTolerations(settings.Tolerations.NotReady, settings.Tolerations.Unreachable)
}

// maxVerbosity stays well below the levels at which client-go logs headers and bodies, which hold secrets.
const maxVerbosity = 4

// logSink passes klog's output to hclog. The libraries' routine chatter is debug output here.
type logSink struct{ logger hclog.Logger }

func (logSink) Init(logr.RuntimeInfo) {}

func (s logSink) Enabled(verbosity int) bool {
	if verbosity == 0 {
		return s.logger.IsDebug()
	}
	return verbosity <= maxVerbosity && s.logger.IsTrace()
}

func (s logSink) Info(verbosity int, message string, fields ...any) {
	level := hclog.Trace
	if verbosity == 0 {
		level = hclog.Debug
	}
	s.logger.Log(level, message, fields...)
}

func (s logSink) Error(err error, message string, fields ...any) {
	if err != nil {
		fields = append([]any{"error", err}, fields...)
	}
	// Every exec over WebSocket ends with a read of the connection that the server has just closed.
	if errors.Is(err, net.ErrClosed) {
		s.logger.Debug(message, fields...)
		return
	}
	s.logger.Error(message, fields...)
}

func (s logSink) WithValues(fields ...any) logr.LogSink { return logSink{s.logger.With(fields...)} }

func (s logSink) WithName(name string) logr.LogSink { return logSink{s.logger.Named(name)} }
