package admission

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace/noop"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	admissionmetrics "k8s.io/apiserver/pkg/admission/metrics"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/feature"
	clientinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	controlplaneadmission "k8s.io/kubernetes/pkg/controlplane/apiserver/admission"
	kubeadmission "k8s.io/kubernetes/pkg/kubeapiserver/admission"
	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"

	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
)

// newInitializers hands the plugins what they read, until ctx ends.
func newInitializers(ctx context.Context, options Options) (admission.PluginInitializers, error) {
	factory := &sharedFactory{SharedInformerFactory: options.Informers, stop: ctx.Done()}
	// The loopback configuration is what a webhook aimed at the kubernetes Service is called
	// with. It is empty, so that registering a webhook never borrows the host's identity.
	controlPlane := controlplaneadmission.Config{ExternalInformers: factory, LoopbackClientConfig: &rest.Config{}}
	controlPlaneInitializers, err := controlPlane.New(nil, nil, serviceResolver{options.Client.CoreV1()}, noop.NewTracerProvider())
	if err != nil {
		return nil, fmt.Errorf("preparing admission: %w", err)
	}
	return admission.PluginInitializers{
		initializer.NewAPIServerIDInitializer(options.ServerID),
		initializer.New(options.Client, options.Dynamic, factory, options.Authorizer, feature.DefaultFeatureGate,
			compatibility.DefaultBuildEffectiveVersion(), ctx.Done(), newMapper(options.Client.Discovery(), time.Now)),
		admission.PluginInitializers(controlPlaneInitializers),
		kubeadmission.NewPluginInitializer(),
	}, nil
}

func buildPlugins(ctx context.Context, options Options) (plugins, error) {
	initializers, err := newInitializers(ctx, options)
	if err != nil {
		return nil, err
	}
	registered := kubeoptions.NewAdmissionOptions().GenericAdmission
	chain, err := registered.Plugins.NewFromPlugins(options.Config.names, options.Config, initializers, registered.Decorators)
	if err != nil {
		return nil, fmt.Errorf("building the admission plugins: %w", err)
	}
	built, ok := admissionmetrics.WithStepMetrics(chain).(plugins)
	if !ok {
		return nil, fmt.Errorf("the admission chain, a %T, does not both mutate and validate", chain)
	}
	return built, nil
}

// sharedFactory guards the host's informers against the policy plugins, which take informers for
// their parameters from it at any time.
type sharedFactory struct {
	clientinformers.SharedInformerFactory
	stop <-chan struct{}
}

// ForResource withholds the caches of partial objects. A policy may read any field of its
// parameter, and on an error the plugin runs an informer of its own.
func (f *sharedFactory) ForResource(resource schema.GroupVersionResource) (clientinformers.GenericInformer, error) {
	if informers.Partial(resource.GroupResource()) {
		return nil, fmt.Errorf("the shared cache of %s holds partial objects", resource.Resource)
	}
	return f.SharedInformerFactory.ForResource(resource)
}

// Start ignores the caller's lifetime. A shared informer can't be restarted, so one that ended
// with the policy that started it would stay frozen for every other reader.
func (f *sharedFactory) Start(<-chan struct{}) {
	f.SharedInformerFactory.Start(f.stop)
}

// StartWithContext does as Start does.
func (f *sharedFactory) StartWithContext(context.Context) {
	f.SharedInformerFactory.Start(f.stop)
}
