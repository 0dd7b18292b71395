package admission

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/apis/apiserver/install"

	"github.com/bulkhead-project/bulkhead/host/internal/config/yamlfile"
)

// readConfigFile returns the configuration of each of the named plugins that has one. Kubernetes' reader
// skips an entry whose name is misspelt or repeated, which leaves a protection off, and exits the process
// over a missing file.
func readConfigFile(file string, names []string) (map[string][]byte, error) {
	entries, err := readEntries(file)
	if err != nil {
		return nil, err
	}
	texts, seen := map[string][]byte{}, map[string]bool{}
	for _, entry := range entries {
		if err := checkName(entry.Name); err != nil {
			return nil, err
		}
		if seen[entry.Name] {
			return nil, fmt.Errorf("%s has two entries; join them", entry.Name)
		}
		seen[entry.Name] = true
		var text []byte
		if path := entry.Path; path != "" {
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(file), path)
			}
			if text, err = yamlfile.Read(path); err != nil {
				return nil, fmt.Errorf("the path of %s: %w", entry.Name, err)
			}
		}
		if entry.Configuration != nil {
			text = entry.Configuration.Raw
		}
		if text == nil || !slices.Contains(names, entry.Name) {
			continue
		}
		if err := checkKubeconfig(text); err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
		texts[entry.Name] = text
	}
	return texts, nil
}

func readEntries(file string) ([]apiserver.AdmissionPluginConfiguration, error) {
	content, err := yamlfile.Read(file)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	install.Install(scheme)
	listed, err := yamlfile.Decode[*apiserver.AdmissionConfiguration](content, scheme,
		"apiserver.config.k8s.io/v1", "AdmissionConfiguration")
	if err == nil {
		return listed.Plugins, nil
	}
	// In an older form, which kube-apiserver still takes, the whole file configures these two plugins.
	var older struct{ ImagePolicy, PodNodeSelectorPluginConfig json.RawMessage }
	if !errors.Is(err, yamlfile.ErrOtherKind) || json.Unmarshal(content, &older) != nil ||
		older.ImagePolicy == nil && older.PodNodeSelectorPluginConfig == nil {
		return nil, err
	}
	whole := &runtime.Unknown{Raw: content}
	return []apiserver.AdmissionPluginConfiguration{
		{Name: "ImagePolicyWebhook", Configuration: whole}, {Name: "PodNodeSelector", Configuration: whole},
	}, nil
}

// checkKubeconfig checks the kubeconfig that a webhook plugin's configuration names.
func checkKubeconfig(text []byte) error {
	var named struct {
		KubeConfigFile string
		ImagePolicy    struct{ KubeConfigFile string }
	}
	_ = json.Unmarshal(text, &named) // The plugin reports a wrong type.
	if path := cmp.Or(named.KubeConfigFile, named.ImagePolicy.KubeConfigFile); path != "" {
		if err := yamlfile.CheckKubeconfig(path); err != nil {
			return fmt.Errorf("kubeconfig %s: %w", path, err)
		}
	}
	return nil
}

// withoutText takes a plugin's configuration out of its error. One that has no kind is quoted whole, and
// may be a secret file that was named by mistake.
func withoutText(err error, text []byte) error {
	return errors.New(strings.ReplaceAll(err.Error(), "'"+string(text)+"'", "its configuration"))
}
