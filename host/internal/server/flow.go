package server

import (
	"net/http"
	"slices"
	"strings"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/flowstage"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/server/metrics"
)

// defaultFlowPlugin may run outside the chain, so that a chain that omits it needs no other change.
const defaultFlowPlugin = "flowcontrol"

func (h *host) newFlow(instruments *metrics.Metrics) *flowstage.Plugins {
	return flowstage.New(flowstage.Options{
		Socket: h.plugins.Socket,
		// Only reports on the start pass the gate early. The host's own routes are how an operator
		// gets rid of a bad policy, so they are never subject to one.
		Exempt:     func(r *http.Request) bool { return !h.gate.isOpen() || strings.HasPrefix(r.URL.Path, "/bulkhead/") },
		Instrument: instruments.Instrument,
		Metrics:    instruments.Registry,
		Logger:     h.logger,
	})
}

// flowPlugins lists the plugins that the chain names, in its order.
func flowPlugins(settings *config.Settings) []string {
	return slices.DeleteFunc(slices.Clone(settings.Chain), func(name string) bool { return !settings.Plugins[name].Enabled })
}

func (h *host) useFlowPlugins(settings *config.Settings) {
	h.api.flow.Use(flowPlugins(settings)...)
	if settings.Plugins[defaultFlowPlugin].Enabled && !slices.Contains(settings.Chain, defaultFlowPlugin) {
		h.logger.Warn("the flowcontrol plugin limits no request, since chain does not name it; add it there, or set enabled: false")
	}
}

func (h *host) flowStages(settings *config.Settings) map[string]chain.Stage {
	stages := map[string]chain.Stage{}
	for _, name := range flowPlugins(settings) {
		stages[name] = h.api.flow.Stage(name)
	}
	return stages
}
