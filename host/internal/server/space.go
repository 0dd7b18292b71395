package server

import (
	"context"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/space"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

func storageSpace(h *host) component {
	return component{Start: func(_ context.Context, _ *generation) error {
		h.Space = space.New(h.Keyspace.Store, h.Sealer.Layout, h.Logger)
		return h.Tasks.Set("storage space", tasks.Set{Tasks: []tasks.Task{{Name: "storage-space", Run: h.Space.Run}}})
	}}
}
