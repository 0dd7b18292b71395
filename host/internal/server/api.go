package server

import (
	"fmt"
	"net"
	"net/http"

	"github.com/bulkhead-project/bulkhead/host/internal/access/admission"
	"github.com/bulkhead-project/bulkhead/host/internal/access/audit"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/flowstage"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/bootstrap"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/connect"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/delegated"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/kubelet"
	"github.com/bulkhead-project/bulkhead/host/internal/server/metrics"
	"github.com/bulkhead-project/bulkhead/host/internal/version"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// api is the parts that hold state, and so last for the whole run. Handlers are built on top.
type api struct {
	metrics   *metrics.Metrics
	storage   *storage.Client
	stopCache func()
	loopback  *informers.Loopback
	auth      *auth.Auth
	auditLog  *audit.Log
	admission *admission.Chain
	catalog   *catalog.Catalog
	verbs     *verbs.Verbs
	custom    *crd.Service
	// directory is where each delegate publishes its group versions, under its own name.
	directory groupversions.Directory
	delegates *delegated.Plugins
	flow      *flowstage.Plugins
	services  *services
}

// startEndpoints serves the API on the internal socket and, behind the gate, outside.
func (h *host) startEndpoints() error {
	keys, err := pki.Load(pkiOptions(h.settings, h.logger))
	if err != nil {
		return err
	}
	if h.api, err = h.buildAPI(); err != nil {
		return err
	}
	defaults := bootstrap.New(bootstrap.Options{Client: h.api.loopback.Client, Informers: h.api.loopback.Factory, RBAC: h.api.auth.RBAC, Logger: h.logger})
	if err := h.tasks.Set("host", h.api.services.keeper.AddTasks(defaults.Tasks(), bootstrap.NamespacesHook)); err != nil {
		return err
	}
	if err := h.tasks.Set(crd.Delegate, h.api.customResourceTasks()); err != nil {
		return err
	}
	first, err := h.buildGeneration(h.settings, keys)
	if err != nil {
		return err
	}
	h.activate(first)
	if err := h.updateKubeconfig(); err != nil {
		return err
	}
	handler := http.HandlerFunc(h.serveCurrent)

	socket, err := net.Listen("unix", h.plugins.APISocket())
	if err != nil {
		return fmt.Errorf("opening the internal API socket: %w", err)
	}
	h.internal = newEndpoint(h.tokens.Identify(handler), nil, h.logger)
	go h.internal.serve(socket, h.fail)

	h.outside = newEndpoint(h.gate.before(handler), h.tlsConfig(), h.logger)
	h.outside.server.ConnContext = auth.ConnContext
	go h.outside.serve(h.listener, h.fail)
	return nil
}

// buildAPI does no I/O on storage: its clients connect when they are first used.
func (h *host) buildAPI() (_ *api, err error) {
	settings := h.settings
	a := &api{metrics: metrics.New(metrics.Options{Version: version.Info(), Logger: h.logger})}
	if a.loopback, err = informers.New(informers.Options{Socket: h.plugins.APISocket(), Token: h.tokens.Issue(identity.Host())}); err != nil {
		return nil, err
	}
	a.auditLog = audit.NewLog(h.logger)
	access, err := auth.Read(settings.Authentication, settings.Authorization)
	if err != nil {
		return nil, err
	}
	a.auth = auth.New(auth.Options{Config: access, Client: a.loopback.Client.CoreV1(), Informers: a.loopback.Factory, Logger: h.logger})
	admissionConfig, err := admission.Load(admission.Selection(settings.Admission))
	if err != nil {
		return nil, err
	}
	a.admission = admission.New(admission.Options{
		Config:     admissionConfig,
		Client:     a.loopback.Client,
		Dynamic:    a.loopback.Dynamic,
		Informers:  a.loopback.Factory,
		Authorizer: a.auth.Authorizer,
		ServerID:   h.id,
	})
	a.verbs = verbs.New(verbs.Options{
		Admission:       a.admission,
		Authorizer:      a.auth.Authorizer,
		Logger:          h.logger,
		MinWatchTimeout: settings.MinWatchTimeout,
		Draining:        h.endWatches,
		WatchEvents:     a.metrics.WatchEvents,
	})

	if a.storage, err = storage.Dial(h.plugins.Socket(config.StoragePlugin)); err != nil {
		return nil, err
	}
	if a.services, err = h.buildServices(a); err != nil {
		_ = a.storage.Close() // It has never connected.
		return nil, err
	}
	objects := store.New(store.Options{Backend: a.metrics.Storage(a.storage), Prefix: settings.StoragePrefix, Logger: h.logger})
	a.catalog, err = builtin.Build(builtin.Dependencies{
		Store:         objects,
		Authorizer:    a.auth.Authorizer,
		RuleResolver:  a.auth.RuleResolver,
		Authenticator: a.auth.Authenticator,
		Issuer:        a.auth.Issuer,
		Client:        a.loopback.Client,
		APIs:          settings.RuntimeConfig,
		EventTTL:      settings.EventTTL,
		Addresses:     a.services.addresses,

		Kubelets:          kubelet.New(a.loopback.Client.CoreV1().Nodes(), kubelet.Options(settings.Kubelet)),
		ProxyTransport:    connect.NewTransport(nil),
		DefinitionWritten: a.definitionWritten,
	})
	if err == nil {
		a.stopCache, err = h.useCache(objects.Reads())
	}
	if err != nil {
		_ = a.storage.Close() // It has never connected.
		return nil, err
	}
	a.metrics.SetCatalog(a.catalog)
	a.directory.PublishCatalog(builtinDelegate, a.catalog)
	a.addCustomResources(objects, settings.StoragePrefix, h.logger)
	a.delegates = delegated.New(delegated.Options{Builtin: a.catalog, Directory: &a.directory, Socket: h.plugins.Socket, Timeout: startTimeout, Logger: h.logger})
	a.flow = h.newFlow(a.metrics)
	return a, nil
}
