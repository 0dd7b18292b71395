package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"net/http"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth"
	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

// certificateInterval is how often the files of a serving certificate are read.
const certificateInterval = time.Second

// generation is all that the host builds from one reading of the settings and the files that they
// name. A reload builds another beside it, and swaps the two in one step.
type generation struct {
	settings *config.Settings
	keys     *pki.Material
	tls      *tls.Config
	checks   *auth.Checks
	handler  http.Handler
}

// buildGeneration is the place for whatever a reload must read again, and reject if it is bad. It
// starts and changes nothing, so a generation that is not used needs no cleaning up.
func (h *host) buildGeneration(settings *config.Settings, keys *pki.Material) (_ *generation, err error) {
	g := &generation{settings: settings, keys: keys, tls: settings.TLS.Restrict(keys.TLSConfig())}
	if g.checks, err = h.prepareChecks(settings, keys); err != nil {
		return nil, err
	}
	if g.handler, err = h.buildHandler(g); err != nil {
		return nil, err
	}
	return g, nil
}

// activate puts a generation in charge, and can't fail. Requests in flight finish in the old one.
func (h *host) activate(g *generation) {
	h.enabled.Update(enabledPlugins(g.settings))
	h.api.verbs.SetMinWatchTimeout(g.settings.MinWatchTimeout)
	h.api.auth.Use(g.checks)
	h.api.auditLog.Use(g.settings.Audit)
	h.followDelegates(g)
	h.current.Store(g)
	h.useFlowPlugins(g.settings)

	const owner = "tls"
	if g.settings.TLS.CertFile == "" {
		h.tasks.Remove(owner)
		return
	}
	loop := tasks.Loop{Name: "serving-certificate", Interval: certificateInterval, Run: h.refreshCertificate}
	_ = h.tasks.Set(owner, tasks.Set{Loops: []tasks.Loop{loop}}) // It has an interval, and a name of its own.
}

// liveSettings returns the settings in force.
func (h *host) liveSettings() *config.Settings {
	if g := h.current.Load(); g != nil {
		return g.settings
	}
	return h.settings
}

// serveCurrent and tlsConfig lead to whichever generation is in charge.
func (h *host) serveCurrent(w http.ResponseWriter, r *http.Request) {
	growStack(r)
	h.current.Load().handler.ServeHTTP(w, r)
}

func (h *host) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return h.current.Load().tls, nil },
	}
}

func (h *host) refreshCertificate(context.Context) error {
	g := h.current.Load()
	changed, err := g.keys.Refresh()
	if err != nil {
		return err
	}
	if changed {
		h.logger.Info("serving a new certificate", "file", g.settings.TLS.CertFile)
	}
	return h.updateKubeconfig()
}

// updateKubeconfig has admin.kubeconfig and the plugins trust the certificate that is served now.
func (h *host) updateKubeconfig() error {
	h.kubeconfig.Lock()
	defer h.kubeconfig.Unlock()
	g := h.current.Load()
	keys, trust := g.keys, g.keys.Trust()
	if bytes.Equal(trust, h.kubeconfig.trust) && h.kubeconfig.ownCA == g.settings.Authentication.OwnCA {
		return nil
	}
	if err := keys.WriteTrust(datadir.ServingCA(h.settings.DataDir)); err != nil {
		return err
	}
	if g.settings.Authentication.OwnCA {
		if err := keys.WriteKubeconfig(datadir.Kubeconfig(h.settings.DataDir), h.address); err != nil {
			return err
		}
	}
	h.kubeconfig.trust, h.kubeconfig.ownCA = trust, g.settings.Authentication.OwnCA
	return nil
}
