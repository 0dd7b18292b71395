package server

import (
	"context"
	"errors"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/bulkhead-project/bulkhead/host/internal/access/admission"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/bootstrap"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/connect"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/fieldschema"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/kubeglobals"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/kubelet"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/kubeservice"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

// kubernetesRules sets the imported rules' process-wide state, which even the later checks consult.
func kubernetesRules(h *host) component {
	return component{
		Check: func(old, next *generation) error {
			if old != nil {
				return nil // None of these settings can change at a reload.
			}
			if err := kubeglobals.Configure(next.settings, h.Logger); err != nil {
				return err
			}
			return builtin.Selection(next.settings.RuntimeConfig).Check(h.Logger)
		},
		Start: func(context.Context, *generation) error {
			go fieldschema.Preload(legacyscheme.Scheme) // This is the longest step of a first start.
			return nil
		},
	}
}

// resources builds the custom ones whether or not their delegate is listed, so that a definition
// can always be deleted, and a reload can add the delegate.
func resources(h *host) component {
	return component{
		Check: func(_, next *generation) error { return kubelet.Check(next.settings.Kubelet) },
		Start: func(_ context.Context, first *generation) (err error) {
			settings, core := first.settings, h.loopback.Client.CoreV1()
			ownCA := func() kubelet.Authority { return h.current.Load().keys }
			h.Catalog, err = builtin.Build(builtin.Dependencies{
				Store:          h.objects,
				Authorizer:     h.Auth.Authorizer,
				RuleResolver:   h.Auth.RuleResolver,
				Authenticator:  h.Auth.Authenticator,
				Issuer:         h.Auth.Issuer,
				Client:         h.loopback.Client,
				APIs:           settings.RuntimeConfig,
				EventTTL:       settings.EventTTL,
				Addresses:      h.addresses,
				Kubelets:       kubelet.New(core.Nodes(), settings.Kubelet, ownCA),
				ProxyTransport: connect.NewTransport(nil),
				DefinitionWritten: func(ctx context.Context, written *apiextensions.CustomResourceDefinition) {
					h.Custom.Written(ctx, written)
				},
			})
			if err != nil {
				return err
			}
			h.Directory.PublishCatalog(routes.BuiltinDelegate, h.Catalog)
			h.Custom = crd.New(crd.Options{
				Builtin: h.Catalog, Store: h.objects, Directory: &h.Directory,
				Services: admission.ServiceResolver(core), Logger: h.Logger.Named(crd.Delegate),
			})
			h.Metrics.SetCatalog(h.Catalog)
			h.Metrics.SetCustomResources(h.Custom.Serves, settings.StoragePrefix)
			return nil
		},
	}
}

// clusterDefaults declares the hooks and loops that keep what every cluster starts with.
func clusterDefaults(h *host) component {
	return component{Start: func(_ context.Context, first *generation) error {
		defaults := bootstrap.New(h.loopback.Client, h.loopback.Factory, h.Auth.RBAC, h.Logger)
		h.keeper = kubeservice.New(kubeservice.Options{
			Client:        h.loopback.Client,
			Network:       h.addresses,
			Storage:       h.Keyspace.Store,
			StoragePrefix: first.settings.StoragePrefix,
			Listener:      h.Port.Advertised(first.settings),
			NoEndpoints:   !first.settings.PublishEndpoints,
			Logger:        h.Logger,
		})
		synced := tasks.Hook{Name: "crd-informer-synced", GatesReadiness: true, Run: h.Custom.WaitSynced}
		return errors.Join(
			h.Tasks.Set("host", h.keeper.AddTasks(defaults.Tasks(), bootstrap.NamespacesHook)),
			h.Tasks.Set(crd.Delegate, tasks.Set{Hooks: []tasks.Hook{synced}}),
		)
	}}
}
