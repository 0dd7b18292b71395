package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// The module is read for its files only, so it is in no go.mod.
const gatewayModule, gatewaySum = "sigs.k8s.io/gateway-api@v1.6.3", "h1:lKpJa5bGlraC/QeACvCpsHLdmO6y0iKfzVl6gzaFEYc="

func gatewayFiles(t *testing.T) string {
	download := exec.CommandContext(bounded(t), "go", "mod", "download", "-json", gatewayModule)
	download.Dir, download.Env = t.TempDir(), append(os.Environ(), "GOWORK=off")
	output, err := download.Output()
	var module struct{ Dir, Sum string }
	if err != nil || json.Unmarshal(output, &module) != nil || module.Sum != gatewaySum {
		t.Fatalf("downloading %s with sum %s: %v\n%s", gatewayModule, gatewaySum, err, output)
	}
	return module.Dir
}

type manifest struct {
	path string
	*unstructured.Unstructured
}

// manifestsBelow returns the objects whose apiVersion starts with prefix.
func manifestsBelow(t *testing.T, folder, prefix string) []manifest {
	var found []manifest
	check(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
			object := &unstructured.Unstructured{}
			if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			if strings.HasPrefix(object.GetAPIVersion(), prefix) {
				found = append(found, manifest{path, object})
			}
		}
	}))
	return found
}

func TestGatewayAPIIsJudgedAsKubeAPIServerJudgesIt_Slow(t *testing.T) {
	t.Parallel()
	root := gatewayFiles(t)
	definitions := manifestsBelow(t, filepath.Join(root, "config/crd/experimental"), "apiextensions.k8s.io/")
	valid := manifestsBelow(t, filepath.Join(root, "examples"), "gateway.networking.")
	examples := slices.Concat(valid, manifestsBelow(t, filepath.Join(root, "hack/invalid-examples"), "gateway.networking."))
	servers := []harness.Endpoint{harness.StartReference(t, harness.ReferenceOptions{}).Endpoint, harness.StartBulkhead(t, harness.Options{}).Endpoint}

	specs := map[string]map[string]any{}
	for _, crd := range definitions {
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		specs[kind] = crd.Object["spec"].(map[string]any)
		for _, server := range servers {
			mustCreate(t, crdsOf(server), crd.Unstructured)
		}
	}
	for _, crd := range definitions {
		eventually(t, "kube-apiserver has established "+crd.GetName(), func() bool {
			stored, err := crdsOf(servers[0]).Get(t.Context(), crd.GetName(), metav1.GetOptions{})
			return err == nil && strings.Contains(fmt.Sprint(stored.Object["status"]), "InitialNamesAccepted")
		})
	}

	verdicts := make([][2]string, len(examples))
	var requests errgroup.Group
	requests.SetLimit(16)
	for i, example := range examples {
		for j, server := range servers {
			requests.Go(func() (err error) {
				verdicts[i][j], err = judgeExample(t, server, example.DeepCopy(), specs[example.GetKind()])
				return err
			})
		}
	}
	check(t, requests.Wait())
	counts := map[string]int{}
	for i, verdict := range verdicts {
		counts[strings.Fields(verdict[0])[0]]++
		if verdict[0] != verdict[1] {
			t.Errorf("%s\nkube-apiserver: %s\n      Bulkhead: %s", examples[i].path, verdict[0], verdict[1])
		}
	}
	t.Logf("%d definitions: %v", len(definitions), counts)
	if counts["accepted"] < 100 || counts["rejected"] < 20 {
		t.Errorf("too few examples were compared: %v", counts)
	}
}

// judgeExample returns what a dry run would store, or why the object is refused.
func judgeExample(t *testing.T, server harness.Endpoint, object *unstructured.Unstructured, spec map[string]any) (string, error) {
	plural, _, _ := unstructured.NestedString(spec, "names", "plural")
	if object.SetNamespace(""); spec["scope"] == "Namespaced" {
		object.SetNamespace(namespace)
	}
	client := server.Dynamic(harness.Admin).Resource(object.GroupVersionKind().GroupVersion().WithResource(plural)).Namespace(object.GetNamespace())
	created, err := client.Create(bounded(t), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		reasons := []string{refusal.ErrStatus.Message}
		if details := refusal.ErrStatus.Details; details != nil && len(details.Causes) > 0 {
			reasons = nil // Causes come in the order of a map.
			for _, cause := range details.Causes {
				reasons = append(reasons, fmt.Sprint(cause))
			}
			slices.Sort(reasons)
		}
		return fmt.Sprint("rejected ", refusal.ErrStatus.Code, reasons), nil
	} else if err != nil {
		return "", err
	}
	created.SetUID("")
	created.SetCreationTimestamp(metav1.Time{})
	owners := created.GetManagedFields()
	for i := range owners {
		owners[i].Time = nil
	}
	created.SetManagedFields(owners)
	text, err := created.MarshalJSON()
	return "accepted " + string(text), err
}
