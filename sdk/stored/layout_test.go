package stored

import (
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func TestKeysLeadToTheirResources(t *testing.T) {
	layout, err := NewLayout(plugin.Env{StoragePrefix: "/my.registry", Resources: []plugin.Resource{
		{Plural: "nodes", KeyPrefix: "minions/"},
		{Plural: "services", KeyPrefix: "services/specs/"},
		{Group: "apps", Plural: "deployments", KeyPrefix: "deployments/"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"nodes":               "/my.registry/minions/",
		"services":            "/my.registry/services/specs/",
		"deployments.apps":    "/my.registry/deployments/",
		"widgets.example.com": "/my.registry/example.com/widgets/",
	} {
		plural, group, _ := strings.Cut(name, ".")
		if got := layout.Prefix(group, plural); got != want || layout.Name(want) != name {
			t.Errorf("%s is at %q, and %q holds %s", name, got, want, layout.Name(want))
		}
		for _, key := range []string{want, want + "a", want + "a.b/c"} {
			var got string
			if testing.AllocsPerRun(1, func() { got = layout.PrefixOf(key) }) > 0 || got != want {
				t.Errorf("%q has the prefix %q, want %q with no allocation", key, got, want)
			}
		}
	}
	if got := layout.CustomPrefix("apps", "deployments"); got != "/my.registry/apps/deployments/" {
		t.Errorf("a custom resource with a built-in's name is at %q", got)
	}
	for _, key := range []string{
		"", "/my.registry/", "/other/minions/a", "/my.registry/minions", "/my.registry/ranges/a/b",
		"/my.registry/services/other/a", "/my.registry/example.com/widgets", "/my.registry/example.com//a",
	} {
		if got := layout.PrefixOf(key); got != "" {
			t.Errorf("%q is no object's key, and has the prefix %q", key, got)
		}
	}
}

func TestAHostWithNoTableIsRefusedByName(t *testing.T) {
	_, err := NewLayout(plugin.Env{Name: "cacher", StoragePrefix: "/registry"})
	if err == nil || !strings.Contains(err.Error(), "the plugin cacher needs a table of resources") {
		t.Errorf("got %v", err)
	}
}
