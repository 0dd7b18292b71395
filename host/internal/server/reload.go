package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
)

// liveKeys are the settings that a reload applies, through the supervisor or buildGeneration. It
// refuses a change to any other, so a setting that is not listed here can never be ignored.
var liveKeys = []string{
	"pluginDir", "plugins", "chain", "delegates",
	"log.level",
	"tls",
	"authentication", "authorization", "audit", "profiling",
	"cors.allowedOrigins", "requestTimeout", "minWatchTimeout",
}

// isLive holds for a key that is listed, or whose whole section is.
func isLive(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	return slices.Contains(liveKeys, key) || slices.Contains(liveKeys, section)
}

var errStopping = errors.New("the server is stopping")

// Reloaded is what a reload changed.
type Reloaded struct {
	// Settings holds the keys, outside plugins, whose values changed.
	Settings []string            `json:"settings,omitempty"`
	Plugins  []supervisor.Change `json:"plugins,omitempty"`
	// Warnings tell what is amiss although the reload was applied.
	Warnings []string `json:"warnings,omitempty"`
}

// LastReload is how the latest reload ended.
type LastReload struct {
	Time time.Time `json:"time"`
	// Error is why it was rejected, if it was.
	Error string `json:"error,omitempty"`
}

// reloadOn reloads for each signal, until the server stops.
func (h *host) reloadOn(signals <-chan os.Signal) {
	for {
		select {
		case <-signals:
			_, _ = h.reload() // It logs its outcome.
		case <-h.running.Done():
			return
		}
	}
}

// reload waits for the start and for other reloads. Only the server's stop cuts it short: a client
// that hangs up must not decide which settings are in force.
func (h *host) reload() (*Reloaded, error) {
	select {
	case <-h.gate.opened:
	case <-h.running.Done():
	}
	h.reloading.Lock()
	defer h.reloading.Unlock()
	if h.running.Err() != nil {
		return nil, errStopping
	}

	began := time.Now()
	reloaded, err := h.replaceGeneration(h.running)
	if err != nil {
		if h.running.Err() != nil {
			err = errStopping
		}
		h.lastReload.Store(&LastReload{Time: time.Now(), Error: err.Error()})
		h.logger.Error("reload rejected; nothing has changed", "error", err)
		return nil, err
	}
	h.lastReload.Store(&LastReload{Time: time.Now()})
	for _, change := range reloaded.Plugins {
		h.logger.Info("plugin "+change.Action, "plugin", change.Name, "changed", strings.Join(change.Changed, ", "), "pid", change.PID)
	}
	for _, warning := range reloaded.Warnings {
		h.logger.Warn(warning)
	}
	h.logger.Info("reloaded", "settings", strings.Join(reloaded.Settings, ", "), "took", time.Since(began).Round(time.Millisecond).String())
	return reloaded, nil
}

func (h *host) replaceGeneration(ctx context.Context) (*Reloaded, error) {
	old := h.current.Load()
	settings, changed, err := h.readSettings(old.settings)
	if err != nil {
		return nil, err
	}
	keys, err := old.keys.Successor(pkiOptions(settings, h.logger))
	if err != nil {
		return nil, err
	}
	next, err := h.buildGeneration(settings, keys)
	if err != nil {
		return nil, err
	}
	specs, err := h.identifiedSpecs(settings)
	if err != nil {
		return nil, err
	}
	reloaded := &Reloaded{Settings: slices.DeleteFunc(changed, func(key string) bool { return key == "plugins" })}
	replaced := h.api.services.addresses.Replacing()
	reloaded.Plugins, err = h.plugins.Replace(ctx, supervisor.Set{PluginDir: settings.PluginDir, Specs: specs}, func() { h.activate(next) })
	replaced()
	if err != nil {
		return nil, err
	}

	if settings.Log.Level != old.settings.Log.Level {
		level := hclog.LevelFromString(settings.Log.Level)
		h.logger.SetLevel(level)
		h.plugins.SetLogLevel(ctx, level)
	}
	if err := h.updateKubeconfig(); err != nil {
		reloaded.Warnings = append(reloaded.Warnings, "admin.kubeconfig does not trust the new certificate: "+err.Error())
	}
	bounded, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if len(reloaded.Plugins) > 0 && h.tasks.WaitReady(bounded) != nil {
		reloaded.Warnings = append(reloaded.Warnings, "a post-start hook has not succeeded yet, so the server is unready (see 'bulkhead status')")
	}
	return reloaded, nil
}

// readSettings loads the server's own sources again, and returns the keys that differ from old.
func (h *host) readSettings(old *config.Settings) (*config.Settings, []string, error) {
	// A pipe that has been read is empty, which would mean the defaults.
	if info, err := os.Stat(h.sources.File); err == nil && !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("--config %s is not a regular file, so it can't be read again; restart the server with one that is", h.sources.File)
	}
	settings, err := config.Load(h.sources)
	if err != nil {
		return nil, nil, err
	}
	changed := config.Differences(old, settings)
	fixed := slices.DeleteFunc(slices.Clone(changed), isLive)
	if len(fixed) > 0 {
		return nil, nil, fmt.Errorf("%s can't change at a reload; set it back, or restart the server", strings.Join(fixed, " and "))
	}
	if was, now := old.Plugins[config.StoragePlugin].Use, settings.Plugins[config.StoragePlugin].Use; was != now {
		return nil, nil, fmt.Errorf("plugins.storage.use is %s, but %s holds the data: which store does can't change at a reload; set it back", now, was)
	}
	if err := checkSettings(settings, h.logger); err != nil {
		return nil, nil, err
	}
	return settings, changed, h.checkAdmissionUnchanged(settings)
}
