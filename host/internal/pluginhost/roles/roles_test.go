package roles

import (
	"fmt"
	"slices"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func TestAKeyOrAListGivesARole(t *testing.T) {
	on := config.Plugin{Use: "program", Enabled: true}
	settings := &config.Settings{
		DataDir:   "/data",
		Chain:     []string{"authenticate", "second", "first", "authorize"},
		Delegates: []string{"first", "builtin"},
		Plugins: map[string]config.Plugin{
			"storage": on, "cacher": on, "flowcontrol": on, "first": on, "second": on, "worker": on,
			"allocator": {Use: "program"},
		},
	}
	set, err := Plugins(settings)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, spec := range set.Specs {
		got = append(got, fmt.Sprint(spec.Name, " ", spec.Contracts, " ", spec.DataDir))
	}
	want := []string{
		"storage [storage] /data/plugins/program",
		"cacher [cache] /data/plugins/cacher.program",
		"first [flowcontrol delegate] /data/plugins/first.program",
		"flowcontrol [flowcontrol] /data/plugins/flowcontrol.program",
		"second [flowcontrol] /data/plugins/second.program",
		"worker [] /data/plugins/worker.program",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if stages := FlowControl.Listed(settings); !slices.Equal(stages, []string{"second", "first"}) {
		t.Errorf("the stages are %q", stages)
	}
}
