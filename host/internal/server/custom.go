package server

import (
	"context"
	"strings"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"

	"github.com/bulkhead-project/bulkhead/host/internal/access/admission"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd"
	"github.com/bulkhead-project/bulkhead/host/internal/server/metrics"
)

// addCustomResources runs whether or not their delegate is listed, so that a definition can always
// be deleted, and a reload can add the delegate.
func (a *api) addCustomResources(objects *store.Store, storagePrefix string, logger hclog.Logger) {
	a.custom = crd.New(crd.Options{
		Builtin:   a.catalog,
		Store:     objects,
		Directory: &a.directory,
		Services:  admission.ServiceResolver(a.loopback.Client.CoreV1()),
		Logger:    logger.Named(crd.Delegate),
	})
	a.metrics.SetCustomResources(metrics.CustomResources{Serves: a.custom.Serves, KeyPrefix: strings.TrimSuffix(storagePrefix, "/") + "/"})
}

// definitionWritten lets the catalog call the service that is built on it.
func (a *api) definitionWritten(ctx context.Context, written *apiextensions.CustomResourceDefinition) {
	a.custom.Written(ctx, written)
}

func (a *api) customResourceTasks() tasks.Set {
	return tasks.Set{Hooks: []tasks.Hook{{Name: "crd-informer-synced", GatesReadiness: true, Run: a.custom.WaitSynced}}}
}
