package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/access/admission"
	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/kubeglobals"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/kubelet"
)

// Check reports what would stop Run in the settings, the files that they name and the plugins. It
// binds no port and writes nothing to the data directory.
func Check(ctx context.Context, settings *config.Settings, logger hclog.Logger) error {
	if err := setUpRules(settings, logger); err != nil {
		return err
	}
	if err := checkSettings(settings, logger); err != nil {
		return err
	}
	if err := datadir.Check(settings.DataDir, datadir.Backend{Use: settings.Plugins[config.StoragePlugin].Use}); err != nil {
		return err
	}
	specs, err := pluginSpecs(settings)
	if err != nil {
		return err
	}
	plugins, err := supervisor.Open(supervisor.Options{PluginDir: settings.PluginDir, Logger: logger})
	if err != nil {
		return err
	}
	defer plugins.Stop(ctx)
	store, err := plugins.DescribeStore(ctx, specs[0])
	if err != nil {
		return err
	}
	// Where the record has an ID, that decides, and only a start learns it.
	if record, _ := datadir.Read(settings.DataDir); record.StoreID == "" {
		if err := datadir.Check(settings.DataDir, datadir.Backend{Use: specs[0].Use, Store: store.Name}); err != nil {
			return err
		}
	}
	for _, spec := range specs[1:] {
		if err := plugins.Check(ctx, spec); err != nil {
			return err
		}
	}
	return nil
}

// setUpRules comes before checkSettings, which tries admission plugins out, and they may log.
func setUpRules(settings *config.Settings, logger hclog.Logger) error {
	kubeglobals.Setup(kubeglobals.Options{AllowPrivileged: settings.AllowPrivileged, Logger: logger.Named("kubernetes")})
	return chooseFeatures(settings, logger)
}

// checkSettings is the part of Check that launches nothing. Run does it before it touches anything.
func checkSettings(settings *config.Settings, logger hclog.Logger) error {
	if err := chain.Validate(settings.Chain, flowPlugins(settings)...); err != nil {
		return err
	}
	if len(settings.CORS.AllowedOrigins) > 0 && !slices.Contains(settings.Chain, "cors") {
		return errors.New("cors.allowedOrigins has no effect without the cors stage; add it to chain, or remove the origins")
	}
	if err := chain.ValidateOrigins(settings.CORS.AllowedOrigins); err != nil {
		return err
	}
	if err := checkDelegates(settings); err != nil {
		return err
	}
	if err := checkAccess(settings); err != nil {
		return err
	}
	if _, err := admission.Load(admission.Selection(settings.Admission)); err != nil {
		return err
	}
	if err := kubelet.Options(settings.Kubelet).Check(); err != nil {
		return err
	}
	if folder := settings.PluginDir; folder != "" {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			return fmt.Errorf("pluginDir: %s is not a directory", folder)
		}
	}
	return pki.Check(pkiOptions(settings, logger))
}

func pkiOptions(settings *config.Settings, logger hclog.Logger) pki.Options {
	host, _, _ := net.SplitHostPort(settings.Listen) // Loading the settings has checked it.
	return pki.Options{
		Dir:           datadir.PKI(settings.DataDir),
		ListenHost:    host,
		Hosts:         settings.TLS.Hosts,
		CertFile:      settings.TLS.CertFile,
		KeyFile:       settings.TLS.KeyFile,
		DistrustOwnCA: !settings.Authentication.OwnCA,
		ClientCAFile:  settings.Authentication.ClientCAFile,
		ProxyCAFile:   settings.Authentication.RequestHeader.ClientCAFile,
		ProxiesNamed:  len(settings.Authentication.RequestHeader.AllowedNames) > 0,
		Logger:        logger,
	}
}
