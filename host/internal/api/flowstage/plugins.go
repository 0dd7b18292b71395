// Package flowstage is the chain stage that puts each request to a flow-control plugin.
package flowstage

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
)

// DumpPrefix starts the paths of the pages that plugins offer.
const DumpPrefix = "/debug/api_priority_and_fairness/"

// Options holds what the stages need.
type Options struct {
	// Plugin returns the plugin with that key.
	Plugin func(name string) *pluginhost.Handle
	// Exempt tells the requests that no plugin is asked about, besides internal ones.
	Exempt func(r *http.Request) bool
	// Instrument wraps the handler of a refusal, so that it is counted like other responses.
	Instrument func(http.Handler) http.Handler
	Metrics    prometheus.Registerer
	Logger     hclog.Logger
}

// Plugins holds a client for each plugin that a chain names. A client knows the requests in flight,
// so it outlives both the plugin's processes and the chains that are built on it.
type Plugins struct {
	options  Options
	sizes    sizes
	degraded *prometheus.GaugeVec

	mu      sync.Mutex
	clients map[string]*hostside.FlowControlClient
}

// New returns a Plugins with no clients.
func New(options Options) *Plugins {
	return &Plugins{
		options: options,
		clients: map[string]*hostside.FlowControlClient{},
		degraded: promauto.With(options.Metrics).NewGaugeVec(prometheus.GaugeOpts{
			Name: "bulkhead_flowcontrol_degraded",
			Help: "1 while every request is admitted because the flow-control plugin is not answering.",
		}, []string{"plugin"}),
	}
}

func (p *Plugins) client(name string) *hostside.FlowControlClient {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients[name] == nil {
		p.clients[name] = hostside.DialFlowControl(p.options.Plugin(name).Socket, func(degraded bool) {
			if degraded {
				p.degraded.WithLabelValues(name).Set(1)
				p.options.Logger.Error("flow control is degraded: its plugin is not answering, "+
					"so every request is admitted", "plugin", name)
			} else {
				p.degraded.WithLabelValues(name).Set(0)
				p.options.Logger.Info("flow control has recovered", "plugin", name)
			}
		})
	}
	return p.clients[name]
}

// Use names the plugins of the chain that is now in charge. It closes the clients of all others,
// which admits the requests that wait for them.
func (p *Plugins) Use(names ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		p.degraded.WithLabelValues(name) // The series is there before it is needed.
	}
	for name, client := range p.clients {
		if !slices.Contains(names, name) {
			client.Close()
			p.degraded.DeleteLabelValues(name)
			delete(p.clients, name)
		}
	}
}

// Degraded lists the plugins whose stages admit every request for want of an answer.
func (p *Plugins) Degraded() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.clients)), func(name string) bool {
		return !p.clients[name].Degraded()
	})
}

// Dumps serves the paths below DumpPrefix from the first of the named plugins that has the page,
// and passes the rest to next. It belongs behind authorization.
func (p *Plugins) Dumps(names []string, next http.Handler) http.Handler {
	var clients []*hostside.FlowControlClient
	for _, name := range names {
		clients = append(clients, p.client(name))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for i, client := range clients {
			if client.Degraded() {
				respond.Error(w, r, apierrors.NewServiceUnavailable("plugin "+names[i]+" is not answering"))
				return
			}
			text, found, err := client.Dump(r.Context(), strings.TrimPrefix(r.URL.Path, DumpPrefix), r.URL.Query())
			if err != nil {
				respond.Error(w, r, apierrors.NewServiceUnavailable("plugin "+names[i]+": "+err.Error()))
				return
			}
			if found {
				w.Header().Set("Content-Type", "text/plain; charset=utf-8")
				_, _ = w.Write(text) // Only the client could be told of a failure.
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
