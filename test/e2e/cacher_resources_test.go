package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	coordinationv1beta1 "k8s.io/api/coordination/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const candidates = "leasecandidates.coordination.k8s.io"

func TestEveryBetaAndStableResourceIsCached(t *testing.T) {
	t.Parallel()
	s := startCached(t, "runtimeConfig={api/beta: true}",
		"featureGates={CoordinatedLeaderElection: true, GenericWorkload: true}",
		"plugins.cacher.config.resources={events: {cached: true}}")
	_, lists, err := s.client.Discovery().ServerGroupsAndResources()
	check(t, err)
	paths := map[string]string{} // By the name that the cacher knows the resource by.
	for _, list := range lists {
		root, suffix := "/api/", ""
		if group, _, grouped := strings.Cut(list.GroupVersion, "/"); grouped {
			root, suffix = "/apis/", "."+group
		}
		for _, resource := range list.APIResources {
			// The two groups of Events share their keys.
			if slices.Contains(resource.Verbs, "watch") && suffix != ".events.k8s.io" {
				paths[resource.Name+suffix] = root + list.GroupVersion + "/" + resource.Name
			}
		}
	}
	for _, beta := range []string{candidates, "podgroups.scheduling.k8s.io", "workloads.scheduling.k8s.io"} {
		if paths[beta] == "" {
			t.Fatalf("discovery does not list %s", beta)
		}
	}
	get := func(path string) string {
		body, err := s.client.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(s.ctx)
		check(t, err)
		return string(body)
	}

	// A resource has a series once the cacher has accepted a read of it. A starved machine can make it miss one.
	missing := slices.Sorted(maps.Keys(paths))
	for round := 0; round < 3 && len(missing) > 0; round++ {
		s.awaitCacher()
		for _, name := range missing {
			get(paths[name])
		}
		page := get("/metrics")
		missing = slices.DeleteFunc(missing, func(name string) bool {
			return strings.Contains(page, fmt.Sprintf(`bulkhead_cacher_objects{plugin="cacher",resource=%q}`, name))
		})
	}
	if len(missing) > 0 {
		t.Fatalf("the cacher does not hold %v", missing)
	}

	_, err = s.client.CoordinationV1beta1().LeaseCandidates(namespace).Create(s.ctx,
		&coordinationv1beta1.LeaseCandidate{
			ObjectMeta: named("candidate"),
			Spec: coordinationv1beta1.LeaseCandidateSpec{
				LeaseName: "leader", BinaryVersion: "1.37.0", EmulationVersion: "1.37.0",
				Strategy: "OldestEmulationVersion",
			},
		}, metav1.CreateOptions{})
	check(t, err)
	eventually(t, "the cacher holds the LeaseCandidate", func() bool {
		return s.sum("bulkhead_cacher_objects", strconv.Quote(candidates)) == 1
	})
	s.servedFromMemory("leasecandidates", func() { wantContains(t, get(paths[candidates]), `"name":"candidate"`) })
}

func TestTheCachersResourceNamesAreCheckedAgainstTheHosts(t *testing.T) {
	t.Parallel()
	const (
		settings = "plugins: {cacher: {config: {resources: {%s: {cached: false}}}}}"
		hint     = "resources.leasecandidates: no resource is stored under that name; write " + candidates
	)
	// The API is off, and its resource is known all the same.
	r := startReloadable(t, fmt.Sprintf(settings, candidates))
	before := r.plugins()["cacher"].PID
	r.rejects(fmt.Sprintf(settings, "leasecandidates"), hint)
	if after := r.plugins()["cacher"].PID; after != before || before == 0 {
		t.Errorf("a rejected reload changed the cacher's process from %d to %d", before, after)
	}
	result, err := r.Run("config", "check")
	check(t, err)
	if result.ExitCode == 0 || !strings.Contains(result.Stderr, hint) {
		t.Errorf("config check gave %+v, want a failure that says %q", result, hint)
	}
}
