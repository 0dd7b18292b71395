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
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	controlplaneadmission "k8s.io/kubernetes/pkg/controlplane/apiserver/admission"
	kubeadmission "k8s.io/kubernetes/pkg/kubeapiserver/admission"
	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"
	"k8s.io/kubernetes/plugin/pkg/admission/noderestriction"
	"k8s.io/kubernetes/plugin/pkg/admission/security/podsecurity"

	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
)

// builder makes plugins, and hands them what they read.
type builder struct {
	Options
	registered *admission.Plugins
	decorators admission.Decorators
	mapper     *mapper
	// stop ends the plugins' own work, and the informers that they start.
	stop <-chan struct{}
}

func newBuilder(ctx context.Context, options Options) *builder {
	upstream := kubeoptions.NewAdmissionOptions().GenericAdmission
	options.Informers = &sharedFactory{SharedInformerFactory: options.Informers, stop: ctx.Done()}
	return &builder{
		Options: options, registered: upstream.Plugins, decorators: upstream.Decorators,
		mapper: newMapper(options.Client.Discovery(), time.Now), stop: ctx.Done(),
	}
}

func (b *builder) genericInitializer(factory clientinformers.SharedInformerFactory) admission.PluginInitializer {
	return initializer.New(b.Client, b.Dynamic, factory, b.Authorizer, feature.DefaultFeatureGate,
		compatibility.DefaultBuildEffectiveVersion(), b.stop, b.mapper)
}

// Initialize implements admission.PluginInitializer. NodeRestriction is on by default, and most clusters
// of ours have no node, so it gets no informer.
func (b *builder) Initialize(plugin admission.Interface) {
	factory := b.Informers
	if _, restricts := plugin.(*noderestriction.Plugin); restricts {
		factory = informers.NewLiveFactory(b.Client)
	}
	b.genericInitializer(factory).Initialize(plugin)
}

func (b *builder) initializers() (admission.PluginInitializers, error) {
	// The loopback configuration is what a webhook aimed at the kubernetes Service is called
	// with. It is empty, so that registering a webhook never borrows the host's identity.
	config := controlplaneadmission.Config{ExternalInformers: b.Informers, LoopbackClientConfig: &rest.Config{}}
	controlPlane, err := config.New(nil, nil, ServiceResolver(b.Client.CoreV1()), noop.NewTracerProvider())
	if err != nil {
		return nil, fmt.Errorf("preparing admission: %w", err)
	}
	return admission.PluginInitializers{
		initializer.NewAPIServerIDInitializer(b.ServerID),
		b,
		admission.PluginInitializers(controlPlane),
		kubeadmission.NewPluginInitializer(),
	}, nil
}

func (b *builder) plugin(name string, initializer admission.PluginInitializer) (admission.Interface, error) {
	text, err := b.Config.ConfigFor(name)
	if err != nil {
		return nil, err
	}
	return b.registered.InitPlugin(name, text, initializer)
}

func (b *builder) decorate(plugin admission.Interface, name string) admission.Interface {
	if name == podsecurity.PluginName {
		build := func(pods corelisters.PodLister) (admission.Interface, error) {
			return b.plugin(name, b.genericInitializer(informers.WithPodLister(b.Informers, pods)))
		}
		plugin = podSecurity{plugin.(admission.ValidationInterface), b.Client, b.Informers, build}
	}
	return b.decorators.Decorate(plugin, name)
}

func (b *builder) chain() (plugins, error) {
	initializers, err := b.initializers()
	if err != nil {
		return nil, err
	}
	decorator := admission.DecoratorFunc(b.decorate)
	chain, err := b.registered.NewFromPlugins(b.Config.names, b.Config, initializers, decorator)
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
