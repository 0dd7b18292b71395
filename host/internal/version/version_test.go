package version

import (
	"os"
	"strconv"
	"strings"
	"testing"

	utilversion "k8s.io/apimachinery/pkg/util/version"
)

func TestKubernetesIsTheImportedRelease(t *testing.T) {
	module, err := os.ReadFile("../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if want := "k8s.io/kubernetes v" + Kubernetes; !strings.Contains(string(module), want) {
		t.Errorf("go.mod does not require %s", want)
	}
}

func TestClientsReadGitVersionAsThatRelease(t *testing.T) {
	info := Info()
	parsed, err := utilversion.ParseSemantic(info.GitVersion)
	if err != nil {
		t.Fatal(err)
	}
	if !parsed.EqualTo(utilversion.MustParseSemantic(Kubernetes)) || strconv.Itoa(int(parsed.Minor())) != info.Minor {
		t.Errorf("gitVersion %s and minor %s, want release %s", info.GitVersion, info.Minor, Kubernetes)
	}
}
