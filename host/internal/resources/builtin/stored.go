package builtin

import (
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// Stored returns the table of resources that plugins are given: one row for each place in storage,
// whether or not its API is on. It needs no server.
func Stored() ([]*bulkheadv1.Resource, error) {
	// Some strategies are constructed around a client, which nothing calls here.
	groups, err := (&builder{Dependencies: Dependencies{Client: kubernetes.New(nil)}}).groups()
	if err != nil {
		return nil, err
	}
	var table []*bulkheadv1.Resource
	for _, g := range groups {
		for _, r := range slices.Concat(g.stored, betaRows(g.name)) {
			// A row that is stored in another group's version is a second view of that group's objects.
			if kind := r.storageKind(g); kind.Group == g.name {
				table = append(table, &bulkheadv1.Resource{
					Group: g.name, Version: kind.Version, Plural: r.plural, Kind: r.kind,
					Namespaced: r.strategy.NamespaceScoped(), KeyPrefix: r.storagePrefix() + "/",
				})
			}
		}
	}
	return table, nil
}

// Layout relates that table to the keys under a storage prefix.
func Layout(storagePrefix string) (*stored.Layout, error) {
	table, err := Stored()
	if err != nil {
		return nil, err
	}
	env := plugin.Env{StoragePrefix: storagePrefix}
	for _, row := range table {
		env.Resources = append(env.Resources,
			plugin.Resource{Group: row.GetGroup(), Plural: row.GetPlural(), KeyPrefix: row.GetKeyPrefix()})
	}
	return stored.NewLayout(env)
}
