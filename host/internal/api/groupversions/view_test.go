package groupversions

import (
	"fmt"
	"slices"
	"testing"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func entry(group, version string, groupPriority, versionPriority int32) *Entry {
	return &Entry{
		GroupVersion: schema.GroupVersion{Group: group, Version: version}, GroupPriority: groupPriority, VersionPriority: versionPriority,
		Discovery: func() apidiscoveryv2.APIVersionDiscovery { return apidiscoveryv2.APIVersionDiscovery{} },
	}
}

func TestSourcesMergeInPriorityOrder(t *testing.T) {
	var d Directory
	view := d.View([]string{"first", "second"})
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for _, group := range view.Snapshot().Groups {
			for _, e := range group.Versions {
				got = append(got, fmt.Sprint(e.GroupVersion, " ", e.GroupPriority))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	d.Publish("second", entry("b", "v1beta1", 1, 1))
	d.Publish("second", entry("b", "v1", 1, 1))
	d.Publish("second", entry("a", "v1", 1, 1))
	d.Publish("unlisted", entry("c", "v1", 9, 1))
	expect("a/v1 1", "b/v1 1", "b/v1beta1 1")

	shadow := entry("b", "v1beta1", 5, 2)
	d.Publish("first", shadow)
	expect("b/v1beta1 5", "b/v1 1", "a/v1 1")

	d.Publish("first", &Entry{GroupVersion: shadow.GroupVersion, GroupPriority: 5, VersionPriority: 2})
	expect("b/v1beta1 1", "b/v1 1", "a/v1 1")

	d.Withdraw("second", shadow.GroupVersion)
	expect("a/v1 1", "b/v1 1")
	if before := view.Snapshot(); before != view.Snapshot() {
		t.Error("an unchanged directory was merged again")
	}
}
