package admission

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"
	"k8s.io/kubernetes/plugin/pkg/admission/noderestriction"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// Config is the plugins that run, with what the files said about each when they were read.
type Config struct {
	names []string
	file  string
	texts map[string][]byte
}

// Load reads the settings' files, and reports all that would keep the plugins from starting.
func Load(settings config.Admission) (*Config, error) {
	names, err := selected(settings)
	if err != nil {
		return nil, err
	}
	c := &Config{names: names, file: settings.ConfigFile}
	if c.file != "" {
		c.texts, err = readConfigFile(c.file, names)
		if err != nil {
			return nil, fmt.Errorf("admission.configFile %s: %w", c.file, err)
		}
	}
	for _, name := range names {
		_, configured := c.texts[name]
		if !configured && !slices.Contains(settings.Enable, name) {
			continue
		}
		err := c.try(name)
		if err != nil && configured {
			return nil, fmt.Errorf("admission.configFile %s: %w", c.file, withoutText(err, c.texts[name]))
		}
		if err != nil {
			return nil, fmt.Errorf("admission.enable: %w; give it an entry in admission.configFile", err)
		}
	}
	return c, nil
}

// Equal reports whether two readings of the settings and their files came to the same.
func (c *Config) Equal(other *Config) bool {
	return slices.Equal(c.names, other.names) && maps.EqualFunc(c.texts, other.texts, bytes.Equal)
}

// ConfigFor implements admission.ConfigProvider.
func (c *Config) ConfigFor(name string) (io.Reader, error) {
	if text, configured := c.texts[name]; configured {
		return bytes.NewReader(text), nil
	}
	return nil, nil
}

// selected adds to and takes from kube-apiserver's default plugins. The order is fixed.
func selected(s config.Admission) ([]string, error) {
	for _, name := range s.Enable {
		if err := checkName(name); err != nil {
			return nil, fmt.Errorf("admission.enable: %w", err)
		}
		if slices.Contains(s.Disable, name) {
			return nil, fmt.Errorf("admission.enable and admission.disable both name %s; remove one of them", name)
		}
	}
	for _, name := range s.Disable {
		if err := checkName(name); err != nil {
			return nil, fmt.Errorf("admission.disable: %w", err)
		}
	}
	off := kubeoptions.DefaultOffAdmissionPlugins()
	if s.RestrictNodes {
		off.Delete(noderestriction.PluginName)
	}
	off.Insert(s.Disable...).Delete(s.Enable...)
	return slices.DeleteFunc(slices.Clone(kubeoptions.AllOrderedPlugins), off.Has), nil
}

func checkName(name string) error {
	if slices.Contains(kubeoptions.AllOrderedPlugins, name) {
		return nil
	}
	known := slices.Sorted(slices.Values(kubeoptions.AllOrderedPlugins))
	return fmt.Errorf("unknown plugin %q; the known ones are: %s", name, strings.Join(known, ", "))
}
