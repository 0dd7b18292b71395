package builtin

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/kubernetes"
	restclient "k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// build uses a store with no backend and a client with no server: Build must touch neither.
func build(t testing.TB) *catalog.Catalog {
	t.Helper()
	served, err := Build(Dependencies{
		Store:      store.New(store.Options{Prefix: "/registry", Logger: hclog.NewNullLogger()}),
		Authorizer: authorizerfactory.NewAlwaysDenyAuthorizer(),
		Client:     kubernetes.New((*restclient.RESTClient)(nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	return served
}

func resources(served *catalog.Catalog) []*catalog.Resource {
	var all []*catalog.Resource
	for _, group := range served.Groups() {
		for _, version := range group.Versions {
			all = append(all, version.Resources...)
		}
	}
	return all
}

// published returns a reader of the JSON files below the kubernetes module's api folder.
func published(t *testing.T) func(name string, into any) {
	t.Helper()
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kubernetes").Output()
	if err != nil {
		t.Fatalf("find the kubernetes module: %v", err)
	}
	return func(name string, into any) {
		t.Helper()
		data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "api", name))
		if err == nil {
			err = json.Unmarshal(data, into)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestGroupsAreKubernetesOwnInItsOrder(t *testing.T) {
	var list metav1.APIGroupList
	published(t)("discovery/apis.json", &list)
	want := []string{"v1"}
	for _, group := range list.Groups {
		for _, version := range group.Versions {
			prerelease := strings.Contains(version.Version, "alpha") || strings.Contains(version.Version, "beta")
			if !prerelease {
				want = append(want, version.GroupVersion)
			}
		}
	}
	var got []string
	groups := build(t).Groups()
	for i, group := range groups {
		if i > 0 && group.Priority > groups[i-1].Priority {
			t.Errorf("%s comes after a group of lower priority", group.Name)
		}
		for _, version := range group.Versions {
			got = append(got, schema.GroupVersion{Group: group.Name, Version: version.Name}.String())
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("group versions (-kubernetes +table):\n%s", diff)
	}
}

func TestRowsMatchKubernetesDiscovery(t *testing.T) {
	read := published(t)
	for _, group := range build(t).Groups() {
		for _, version := range group.Versions {
			file := "discovery/apis__" + group.Name + "__" + version.Name + ".json"
			if group.Name == "" {
				file = "discovery/api__v1.json"
			}
			var list metav1.APIResourceList
			read(file, &list)
			want := list.APIResources
			var got []metav1.APIResource
			for _, r := range version.Resources {
				entry := metav1.APIResource{
					Name: r.Path(), SingularName: r.Singular, Namespaced: r.Namespaced, Kind: r.Kind.Kind,
					Verbs: r.Verbs(), ShortNames: r.ShortNames, Categories: r.Categories,
					StorageVersionHash: r.StorageVersionHash,
				}
				if r.Kind.GroupVersion() != r.GroupVersion {
					entry.Group, entry.Version = r.Kind.Group, r.Kind.Version
				}
				got = append(got, entry)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s (-kubernetes +table):\n%s", list.GroupVersion, diff)
			}
		}
	}
}

func TestEveryTablePrints(t *testing.T) {
	for _, r := range resources(build(t)) {
		if r.Table == nil {
			if slices.Contains(r.Verbs(), "list") {
				t.Errorf("%s can be listed but not printed", r.Path())
			}
			continue
		}
		table, err := r.Table.ConvertToTable(t.Context(), defaulted(t, r), &metav1.TableOptions{})
		if err != nil || len(table.Rows) != 1 {
			t.Errorf("%s: table %v, error %v", r.Path(), table, err)
		}
	}
}

func TestEquivalentResources(t *testing.T) {
	served := build(t)
	coreEvents := schema.GroupVersionResource{Version: "v1", Resource: "events"}
	newEvents := schema.GroupVersionResource{Group: "events.k8s.io", Version: "v1", Resource: "events"}
	scalersV1 := schema.GroupVersionResource{Group: "autoscaling", Version: "v1", Resource: "horizontalpodautoscalers"}
	scalersV2 := scalersV1.GroupResource().WithVersion("v2")
	deployments := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	bindings := schema.GroupVersionResource{Version: "v1", Resource: "bindings"}
	equivalents := served.Find(coreEvents, "").Model.Equivalents
	for _, c := range []struct {
		resource    schema.GroupVersionResource
		subresource string
		want        []schema.GroupVersionResource
	}{
		{newEvents, "", []schema.GroupVersionResource{coreEvents, newEvents}},
		{scalersV1, "status", []schema.GroupVersionResource{scalersV2, scalersV1}},
		{deployments, "scale", []schema.GroupVersionResource{deployments}},
		{bindings, "", []schema.GroupVersionResource{bindings}},
	} {
		if got := equivalents.EquivalentResourcesFor(c.resource, c.subresource); !slices.Equal(got, c.want) {
			t.Errorf("equivalents of %v %q: got %v, want %v", c.resource, c.subresource, got, c.want)
		}
	}
	if got := equivalents.KindFor(deployments, "scale").String(); got != "autoscaling/v1, Kind=Scale" {
		t.Errorf("kind of deployments/scale: %s", got)
	}
	if served.Find(coreEvents, "").Stored.Collection() != served.Find(newEvents, "").Stored.Collection() {
		t.Error("the two groups of events do not share their objects")
	}
}

func BenchmarkBuild(b *testing.B) {
	for b.Loop() {
		build(b)
	}
}
