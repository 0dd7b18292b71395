package server

import (
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/service"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/kubeservice"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

const allocatorPlugin = "allocator"

// services is the host's side of the allocator plugin.
type services struct {
	allocator *allocator.Client
	addresses *service.Addresses
	keeper    *kubeservice.Keeper
}

func (h *host) buildServices(a *api) (*services, error) {
	client, err := allocator.Dial(h.plugins.Socket(allocatorPlugin))
	if err != nil {
		return nil, err
	}
	addresses := service.NewAddresses(service.Options{
		Allocator: client,
		Presence:  h.enabled.Plugin(allocatorPlugin),
		Process:   h.allocatorProcess,
		Logger:    h.logger,
	})
	return &services{allocator: client, addresses: addresses, keeper: kubeservice.New(kubeservice.Options{
		Client:        a.loopback.Client,
		Network:       addresses,
		Storage:       a.storage,
		StoragePrefix: h.settings.StoragePrefix,
		Listener:      h.advertised(),
		NoEndpoints:   !h.settings.PublishEndpoints,
		Logger:        h.logger,
	})}, nil
}

func (h *host) allocatorProcess() int {
	for _, plugin := range h.plugins.States() {
		if plugin.Name == allocatorPlugin {
			return plugin.PID
		}
	}
	return 0
}
