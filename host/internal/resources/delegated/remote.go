package delegated

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// refollowPause follows a failure that the plugin itself reports.
const refollowPause = time.Second

type routeTable map[schema.GroupVersion]delegate.Route

// remote is one plugin, through all of its processes.
type remote struct {
	name      string
	client    *hostside.DelegateClient
	directory *groupversions.Directory
	logger    hclog.Logger

	// routes is nil until synced closes. They stay in force while the plugin is away.
	routes atomic.Pointer[routeTable]
	synced chan struct{}

	mutex  sync.Mutex
	closed bool
	// stopFollowing is nil unless routes are being followed. It returns when no more can come.
	stopFollowing func()
}

func newRemote(name string, options Options) *remote {
	client, _ := hostside.DialDelegate(options.Plugin(name).Socket) // It refuses only an empty path.
	return &remote{
		name: name, client: client, directory: options.Directory, logger: options.Logger.With("delegate", name),
		synced: make(chan struct{}),
	}
}

// follow does nothing if the routes are being followed already.
func (p *remote) follow(host delegate.Host) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.closed || p.stopFollowing != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var follower sync.WaitGroup
	p.stopFollowing = func() {
		cancel()
		follower.Wait()
	}
	follower.Go(func() {
		for ctx.Err() == nil {
			err := p.client.Routes(ctx, host, p.accept)
			if ctx.Err() == nil {
				p.logger.Error("a delegate cannot tell its routes; keeping the last ones", "error", err)
			}
			retry.Sleep(ctx, refollowPause)
		}
	})
}

func (p *remote) unfollow() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.stopFollowing != nil {
		p.stopFollowing()
		p.stopFollowing = nil
	}
}

func (p *remote) close() {
	p.mutex.Lock()
	p.closed = true
	p.mutex.Unlock()
	p.unfollow()
	p.accept(nil)
	_ = p.client.Close() // It never fails.
}

func (p *remote) awaitRoutes(ctx context.Context) error {
	select {
	case <-p.synced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *remote) owns(version schema.GroupVersion) bool {
	routes := p.routes.Load()
	if routes == nil {
		return false
	}
	route, found := (*routes)[version]
	return found && !route.Local
}

// accept routes an API before discovery shows it, and publishes only what has changed, so that the
// other documents stay built.
func (p *remote) accept(pushed []delegate.Route) {
	routes := routeTable{}
	for _, route := range pushed {
		if err := claimable(route.API); err == nil {
			routes[schema.GroupVersion{Group: route.Group, Version: route.Version}] = route
		} else if !route.Local {
			p.logger.Warn("ignoring a route", "group", route.Group, "version", route.Version, "reason", err)
		}
	}
	var before routeTable
	if old := p.routes.Swap(&routes); old != nil {
		before = *old
	} else {
		defer close(p.synced)
	}
	for version := range before {
		if _, stays := routes[version]; !stays {
			p.directory.Withdraw(p.name, version)
		}
	}
	for version, route := range routes {
		if !reflect.DeepEqual(route, before[version]) {
			p.directory.Publish(p.name, p.entryOf(version, route))
		}
	}
}

// claimable keeps at home the groups through which a bad route is undone.
func claimable(api delegate.API) error {
	switch {
	case api.Group == "" || api.Group == "apiregistration.k8s.io":
		return fmt.Errorf("the group %q is always served by the host", api.Group)
	case len(validation.IsDNS1123Subdomain(api.Group)) > 0 || len(validation.IsDNS1035Label(api.Version)) > 0:
		return fmt.Errorf("%q is not a group and version", api.Group+"/"+api.Version)
	}
	return nil
}
