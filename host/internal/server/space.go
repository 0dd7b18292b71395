package server

import (
	"context"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/space"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

func storageSpace(h *host) component {
	return component{Start: func(_ context.Context, first *generation) error {
		table, err := builtin.Stored()
		if err != nil {
			return err
		}
		env := plugin.Env{StoragePrefix: first.settings.StoragePrefix}
		for _, row := range table {
			env.Resources = append(env.Resources,
				plugin.Resource{Group: row.GetGroup(), Plural: row.GetPlural(), KeyPrefix: row.GetKeyPrefix()})
		}
		layout, err := stored.NewLayout(env)
		if err != nil {
			return err
		}
		h.Space = space.New(h.Keyspace.Store, layout, h.Logger)
		return h.Tasks.Set("storage space", tasks.Set{Tasks: []tasks.Task{{Name: "storage-space", Run: h.Space.Run}}})
	}}
}
