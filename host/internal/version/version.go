// Package version says which Bulkhead this is, and which Kubernetes it serves.
package version

import (
	"runtime"
	"runtime/debug"
	"strconv"

	kubeversion "k8s.io/apimachinery/pkg/version"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

const (
	// Bulkhead is the version of this program.
	Bulkhead = bulkheadv1.Release
	// Kubernetes is the release whose API is served. A test holds it to go.mod.
	Kubernetes = "1.37.2"

	kubernetesMinor = 37
)

// Info is the body of /version. The commit and its date are Bulkhead's, as Go recorded them in
// the executable; a build outside a checkout has none.
func Info() kubeversion.Info {
	info := kubeversion.Info{
		Major:                 "1",
		Minor:                 strconv.Itoa(kubernetesMinor),
		EmulationMajor:        "1",
		EmulationMinor:        strconv.Itoa(kubernetesMinor),
		MinCompatibilityMajor: "1",
		MinCompatibilityMinor: strconv.Itoa(kubernetesMinor - 1),
		GitVersion:            "v" + Kubernetes + "+bulkhead." + Bulkhead,
		BuildDate:             "1970-01-01T00:00:00Z",
		GoVersion:             runtime.Version(),
		Compiler:              runtime.Compiler,
		Platform:              runtime.GOOS + "/" + runtime.GOARCH,
	}
	build, found := debug.ReadBuildInfo()
	if !found {
		return info
	}
	for _, setting := range build.Settings {
		switch setting.Key {
		case "vcs.revision":
			info.GitCommit = setting.Value
		case "vcs.time":
			info.BuildDate = setting.Value
		case "vcs.modified":
			info.GitTreeState = "clean"
			if setting.Value == "true" {
				info.GitTreeState = "dirty"
			}
		}
	}
	return info
}
