package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/kubeflags"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
)

func envtestCommand(process Process) *cobra.Command {
	return &cobra.Command{
		Use:   "envtest DIR",
		Short: "Fill a folder for KUBEBUILDER_ASSETS, and print its path",
		Long: `Make links in DIR by which controller-runtime's envtest runs Bulkhead: kube-apiserver, etcd, and
kubectl if there is one on PATH.

It can be run again at any time, and replaces nothing but its own links.`,
		Example: "  KUBEBUILDER_ASSETS=$(bulkhead envtest /tmp/assets) go test ./...",
		RunE: func(_ *cobra.Command, arguments []string) error {
			if len(arguments) != 1 || arguments[0] == "" {
				return errors.New("envtest takes the folder to fill, as in 'bulkhead envtest /tmp/assets'")
			}
			settings, err := config.Load(config.Sources{Environment: process.Environment})
			if err != nil {
				return err
			}
			dir, err := filepath.Abs(arguments[0])
			if err == nil {
				err = fillAssets(dir, settings.PluginDir)
			}
			if err == nil {
				_, err = fmt.Fprintln(process.Stdout, dir)
			}
			return err
		},
	}
}

func fillAssets(dir, pluginDir string) error {
	host, err := os.Executable()
	if err != nil {
		return err
	}
	etcd, err := supervisor.Locate("storage-etcd", pluginDir)
	if err != nil {
		return err
	}
	links := map[string]string{filepath.Join(dir, kubeflags.Name): host, filepath.Join(dir, "etcd"): etcd}
	for path, target := range links {
		if !replaceable(path, target) {
			return fmt.Errorf("%s is not one of Bulkhead's links; remove it, or name another folder", path)
		}
	}
	kubectl := filepath.Join(dir, "kubectl")
	if _, err := os.Stat(kubectl); err != nil {
		if found, err := exec.LookPath("kubectl"); err == nil {
			links[kubectl] = found
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for path, target := range links {
		if err := link(path, target); err != nil {
			return err
		}
	}
	return nil
}

// replaceable holds if nothing is at path but a link to target, or to another of Bulkhead's programs.
func replaceable(path, target string) bool {
	if _, err := os.Lstat(path); err != nil {
		return true // If it is not just missing, making the link says why.
	}
	current, err := os.Readlink(path)
	return err == nil && (current == target || strings.HasPrefix(filepath.Base(current), "bulkhead"))
}

// link works in one step, since another run's tests may be using the folder.
func link(path, target string) error {
	if current, _ := os.Readlink(path); current == target {
		return nil
	}
	return renameio.Symlink(target, path)
}
