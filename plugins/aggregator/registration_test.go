package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

var withCRDs = delegate.Host{Builtin: []delegate.API{
	{Version: "v1", GroupPriority: 18000, VersionPriority: 1},
	{Group: "apiextensions.k8s.io", Version: "v1", GroupPriority: 16700, VersionPriority: 15},
}}

func (r *rig) putLocal(group, managed string) {
	r.put(api.APIServices, fmt.Sprintf(`{"metadata": {"name": "v1.%s",
		"labels": {"kube-aggregator.kubernetes.io/automanaged": %q}},
		"spec": {"group": %[1]q, "version": "v1", "groupPriorityMinimum": 7, "versionPriority": 7}}`,
		group, managed))
}

func (r *rig) putCRD(name string, v2Served bool) {
	r.put(api.CRDs, fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"group": "crd",
		"versions": [{"name": "v1", "served": true}, {"name": "v2", "served": %t}]}}`, name, v2Served))
}

func local(name string) string { return api.APIServices + "/" + name }

func TestNothingIsDeletedBeforeTheCRDsAreKnown(t *testing.T) {
	r := newRig(t, nil)
	r.held = api.CRDs
	r.putCRD("a", false)
	for group, managed := range map[string]string{
		"": "onstart", "crd": "true", "dropped": "onstart", "orphan": "true", "theirs": "",
	} {
		r.putLocal(group, managed)
	}
	r.start(config.ClusterIP)
	hooks := r.introduce(withCRDs)
	r.await(local("v1.apiextensions.k8s.io"), "always available")
	r.await(local("v1."), `"groupPriorityMinimum":18000`)
	deletions := func() (names []string) {
		r.locked(func() {
			names = slices.Sorted(slices.Values(r.writes))
		})
		names = slices.DeleteFunc(names, func(write string) bool { return !strings.HasPrefix(write, "DELETE") })
		return slices.Compact(names)
	}
	if early := deletions(); len(early) > 0 {
		t.Fatalf("before the CRDs were known: %v", early)
	}

	r.locked(func() { r.held = "" })
	hooks()
	got, want := deletions(), []string{"DELETE " + local("v1.dropped"), "DELETE " + local("v1.orphan")}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	r.await(local("v1.crd"), `"groupPriorityMinimum":1000`)
	r.await(local("v1.theirs"), `"groupPriorityMinimum":7`)
}

func TestAConflictDoesNotUseUpTheOneLook(t *testing.T) {
	r := newRig(t, nil)
	r.putLocal("", "onstart")
	r.putLocal("dropped", "onstart")
	r.contested = map[string]bool{local("v1."): true, local("v1.dropped"): true}
	r.start(config.ClusterIP)
	r.introduce(withCRDs)()
	if !strings.Contains(r.get(local("v1.")), `"groupPriorityMinimum":18000`) || r.get(local("v1.dropped")) != "" {
		t.Errorf("the hook has left %s and %s", r.get(local("v1.")), r.get(local("v1.dropped")))
	}
}

func TestAPIServicesFollowTheCRDs(t *testing.T) {
	r := newRig(t, nil)
	r.start(config.ClusterIP)
	r.introduce(withCRDs)()
	r.putCRD("a", false)
	r.putCRD("b", true)
	r.await(local("v2.crd"), `automanaged":"true"`)
	r.await(local("v1.crd"), `"versionPriority":100`)

	r.remove(local("v1.crd"))
	r.await(local("v1.crd"), `"versionPriority":100`)

	r.remove(api.CRDs + "/b")
	r.awaitGone(local("v2.crd"))
	if r.get(local("v1.crd")) == "" {
		t.Error("a version that another CRD serves has lost its APIService")
	}

	// The last CRD goes while nobody is watching.
	r.locked(func() {
		delete(r.objects, api.CRDs+"/a")
		r.tell(api.CRDs, "ERROR", `{"code": 410}`)
	})
	r.awaitGone(local("v1.crd"))
}

func TestASecondStartWritesNothing(t *testing.T) {
	r := newRig(t, nil)
	r.putCRD("a", false)
	r.start(config.ClusterIP)
	r.introduce(withCRDs)()
	for _, name := range []string{"v1.", "v1.crd", "v1.apiextensions.k8s.io"} {
		r.await(local(name), "always available")
	}
	must(0, r.Stop(t.Context()))

	second := &rig{cluster: newCluster(t), t: t, dataDir: r.dataDir}
	r.locked(func() {
		for name, object := range r.objects {
			second.objects[name] = object
		}
	})
	second.start(config.ClusterIP)
	second.introduce(withCRDs)()
	second.locked(func() {
		if len(second.writes) > 0 {
			t.Errorf("wrote %v", second.writes)
		}
	})
}

func TestTheConfigMapKeepsOtherHostsTrust(t *testing.T) {
	ours, _ := selfSigned("ours")
	theirs, _ := selfSigned("theirs")
	r := newRig(t, nil)
	named := kube.Metadata{Name: "extension-apiserver-authentication"}
	r.put(configMaps, string(must(json.Marshal(api.ConfigMap{Metadata: named, Data: map[string]string{
		"client-ca-file": string(theirs), "requestheader-client-ca-file": string(theirs),
		"requestheader-allowed-names": `["theirs"]`, "requestheader-group-headers": "not JSON",
	}}))))
	r.start(config.ClusterIP)
	r.introduce(delegate.Host{ClientCAs: ours})()
	got := r.published()
	proxies, found := strings.CutPrefix(got["requestheader-client-ca-file"], string(theirs))
	if !found || got["client-ca-file"] != string(theirs)+string(ours) ||
		len(must(cert.ParseCertsPEM([]byte(proxies)))) != 1 ||
		got["requestheader-allowed-names"] != `["theirs","front-proxy-client"]` ||
		got["requestheader-group-headers"] != `["X-Remote-Group"]` {
		t.Errorf("got %v", got)
	}

	r.remove(configMaps + "/extension-apiserver-authentication")
	eventually(t, "the ConfigMap is back", func() bool {
		return r.published()["requestheader-client-ca-file"] == proxies
	})
}
