// Package backend is one API that an extension server serves: the way to it, whether it answers,
// and what it says about itself. Backends share no connection, lock or queue, so one that hangs
// holds up no other.
package backend

import (
	"context"
	"net"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// Dial connects to an extension server.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Options is what all backends have in common.
type Options struct {
	Client   *kube.Client
	Services *kube.Mirror[*api.APIService]
	Identity *frontproxy.Identity
	Dial     Dial
	// ToEndpoints reaches a Service at one of its endpoints instead of its cluster IP.
	ToEndpoints   bool
	ProbeInterval time.Duration
	// Changed is called when a backend's Route has changed.
	Changed func()
	Logger  hclog.Logger
}

// Backend serves one APIService for as long as its spec stays the same.
type Backend struct {
	options Options
	name    string
	spec    api.APIServiceSpec
	// root is /apis/GROUP/VERSION.
	root   string
	logger hclog.Logger

	service    *kube.Mirror[*api.Service]
	slices     *kube.Mirror[*api.EndpointSlice]
	transports *transports

	// known is written by Run alone.
	known atomic.Pointer[knowledge]
	// wake brings the next check forward. So does edited, unless the last check failed.
	wake, edited chan struct{}
	// recorded is when Run last wrote the condition.
	recorded time.Time
	// located closes when the mirrors are filled, and examined when the first check has ended.
	located, examined chan struct{}
}

// knowledge is what the last check found.
type knowledge struct {
	available bool
	route     delegate.Route
	// v2ETag is that of route.OpenAPIV2.
	v2ETag string
}

// New goes by the object's own condition until its first check. previous, which may be nil, is the
// backend of the spec before, whose findings stand until then if it had the same Service.
func New(options Options, object *api.APIService, previous *Backend) *Backend {
	spec, to := object.Spec, object.Spec.Service
	b := &Backend{
		options: options, name: object.Name, spec: spec, root: "/apis/" + spec.Group + "/" + spec.Version,
		logger:     options.Logger.With("apiService", object.Name),
		transports: newTransports(options, spec),
		wake:       make(chan struct{}, 1), edited: make(chan struct{}, 1),
		located: make(chan struct{}), examined: make(chan struct{}),
	}
	b.service = kube.NewMirror(options.Client, kube.Collection{
		Path:          "/api/v1/namespaces/" + to.Namespace + "/services",
		FieldSelector: "metadata.name=" + to.Name,
	}, kube.MirrorOptions[*api.Service]{Unreadable: kube.StandInForUnreadable, Logger: b.logger})
	b.slices = kube.NewMirror(options.Client, kube.Collection{
		Path:          "/apis/discovery.k8s.io/v1/namespaces/" + to.Namespace + "/endpointslices",
		LabelSelector: "kubernetes.io/service-name=" + to.Name,
	}, kube.MirrorOptions[*api.EndpointSlice]{Unreadable: kube.StandInForUnreadable, Logger: b.logger})
	if spec.Group == "" {
		b.root = "/api/" + spec.Version
	}
	b.service.OnChange(func(_, _ *api.Service) { b.Recheck() })
	b.slices.OnChange(func(_, _ *api.EndpointSlice) { b.Recheck() })

	known := knowledge{available: verdictOf(object).available, route: delegate.Route{Stale: true}}
	if previous != nil && previous.spec.Service == to {
		known = *previous.known.Load()
	}
	known.route.API = spec.API()
	b.known.Store(&known)
	return b
}

// Spec returns what the backend was made for.
func (b *Backend) Spec() api.APIServiceSpec { return b.spec }

// Route returns what the host should be told.
func (b *Backend) Route() delegate.Route { return b.known.Load().route }

// Available reports whether requests are passed on.
func (b *Backend) Available() bool { return b.known.Load().available }

// Examined closes when the first check has ended.
func (b *Backend) Examined() <-chan struct{} { return b.examined }

// Recheck brings the next check forward.
func (b *Backend) Recheck() { nudge(b.wake) }

// Edited says that the APIService was written, and its spec left as it was. That is no reason to
// think that a failing server has recovered.
func (b *Backend) Edited() { nudge(b.edited) }

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

const (
	// checkGap is the least time between checks, however many reasons there are for one.
	checkGap = 100 * time.Millisecond
	// lastRetry is the most time between checks of an API whose server does not answer.
	lastRetry = 5 * time.Second
)

// Run keeps the backend's knowledge and its Available condition current until ctx ends. Requests
// in flight go on after that.
func (b *Backend) Run(ctx context.Context) {
	defer b.transports.closeIdle()
	b.locate(ctx)
	backoff := retry.Backoff{First: checkGap, Max: lastRetry}
	for first := true; ctx.Err() == nil; first = false {
		pause, edited := b.options.ProbeInterval, b.edited
		if err := b.check(ctx); err == nil {
			backoff.Reset()
		} else {
			b.logger.Debug("a check has failed", "error", err)
			pause, edited = min(pause, backoff.Next()), nil
		}
		if first {
			close(b.examined)
		}
		retry.Sleep(ctx, checkGap)
		select {
		case <-time.After(pause - checkGap):
		case <-b.wake:
		case <-edited:
		case <-ctx.Done():
		}
	}
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// locate follows this one Service, so that the plugin's memory does not grow with the cluster.
func (b *Backend) locate(ctx context.Context) {
	defer close(b.located)
	// An APIService may hold any text here. No Service has such a name, and it must not reach a URL.
	if !dnsLabel.MatchString(b.spec.Service.Namespace) || !dnsLabel.MatchString(b.spec.Service.Name) {
		return
	}
	go b.service.Run(ctx)
	go b.slices.Run(ctx)
	_, _ = b.service.Await(ctx), b.slices.Await(ctx) // They fail only when ctx has ended.
}

func (b *Backend) target() target {
	to := b.spec.Service
	return target{ServiceReference: to, service: b.service.Get(to.Namespace, to.Name), slices: b.slices.List()}
}
