package verbs_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs/verbstest"
)

func TestAPathOrMethodThatIsNotServed(t *testing.T) {
	api, _ := serve(t)
	messages := map[int]string{
		404: "the server could not find the requested resource",
		405: "the server does not allow this method on the requested resource",
	}
	for _, c := range []struct {
		method, path string
		code         int
	}{
		{"GET", "/api/v1/unknown", 404},
		{"GET", "/api/v1/namespaces/a/ConfigMaps", 404},
		{"GET", one + "/status", 404},
		{"GET", "/api/v1/namespaces/a/status/more", 404},
		{"GET", "/api/v1/namespaces/a//configmaps", 404},
		{"GET", "/api/v1/namespaces/a/componentstatuses", 404},
		{"GET", "/api/v1/namespaces/a/bindings/one", 404},
		{"GET", "/api/v1/watch/namespaces/a/bindings", 404},
		{"PUT", "/api/v1/configmaps/one", 404},
		{"DELETE", "/api/v1/configmaps/one", 404},
		{"HEAD", one, 405},
		{"HEAD", configMaps, 405},
		{"OPTIONS", configMaps, 405},
		{"PURGE", one, 405},
		{"POST", one, 405},
		{"PUT", configMaps, 405},
		{"PATCH", configMaps, 405},
		{"POST", "/api/v1/configmaps", 405},
		{"DELETE", "/api/v1/configmaps", 405},
		{"POST", "/api/v1/namespaces/a/status", 405},
		{"DELETE", "/api/v1/namespaces/a/status", 405},
		{"GET", "/api/v1/namespaces/a/bindings", 405},
		{"POST", "/api/v1/componentstatuses", 405},
	} {
		api.Do(c.method, c.path, "").Fails(c.code, messages[c.code])
	}
	api.Do("GET", "/api/v1/componentstatuses?watch=true", "").
		Fails(405, `watch is not supported on resources of kind "componentstatuses"`)
}

func TestWhatIsNotOfTheCatalogIsPassedOn(t *testing.T) {
	api, _ := serve(t)
	for _, path := range []string{"/healthz", "/api/v1", "/api/v2/configmaps", "/apis/a/v1/sets", "http://h/" + one} {
		api.Do("GET", path, "").Is(passedOn, "")
	}
}

func TestEachShapeOfPathFindsItsVerb(t *testing.T) {
	api, _ := serve(t)
	api.Do("POST", "/api/v1/namespaces/b/configmaps", `{metadata: {name: two}}`).Is(201, "")
	api.Do("GET", one+"/", "").Is(200, `{kind: ConfigMap, metadata: {name: one}}`)
	api.Do("GET", configMaps+"/", "").Is(200, `{kind: ConfigMapList, items: [{metadata: {name: one}}]}`)
	api.Do("GET", "/api/v1/configmaps", "").Is(200, `{items: [{metadata: {name: one}}, {metadata: {name: two}}]}`)
	api.Do("GET", "/api/v1/componentstatuses", "").Is(200, `{kind: ComponentStatusList}`)
	api.Do("GET", configMaps+"/..", "").Fails(400, `Name parameter invalid: "..": may not be '..'`)

	api.Do("POST", "/api/v1/namespaces", `{metadata: {name: a}}`).Is(201, `{metadata: {namespace: null}}`)
	api.Do("GET", "/api/v1/namespaces/a", "").Is(200, `{kind: Namespace}`)
	api.Do("GET", "/api/v1/namespaces/a/status", "").Is(200, `{kind: Namespace}`)
}

func TestMediaTypesAreCheckedWhileRouting(t *testing.T) {
	api, _ := serve(t)
	const notAcceptable = "406: Not Acceptable\n\nAvailable representations: " +
		"application/json, application/yaml, application/vnd.kubernetes.protobuf"
	api.Do("GET", one, "", "Accept: text/html").Fails(406, notAcceptable)
	api.Do("GET", configMaps, "", "Accept: text/html").
		Fails(406, notAcceptable+", application/json;stream=watch, application/vnd.kubernetes.protobuf;stream=watch")
	api.Do("GET", one, "", "Accept: text/html, */*;q=0.1").Is(200, `{kind: ConfigMap}`)
	api.Do("PATCH", one, "{}").Fails(415, "415: Unsupported Media Type")
	api.Do("PATCH", one, "{}", "Content-Type: application/json").Fails(415, "415: Unsupported Media Type")
	api.Do("PATCH", one, "{}", "Content-Type: application/merge-patch+json; charset=utf-8").Is(200, "")
}

func TestEachCopyOfTheVerbsKeepsItsWatchTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		served, first := newCatalog(), newVerbs(&witness{}, nil).WithMinWatchTimeout(time.Second)
		short, long := clientOf(t, first, served), clientOf(t, first.WithMinWatchTimeout(time.Minute), served)
		for least, api := range map[time.Duration]verbstest.Client{time.Second: short, time.Minute: long} {
			began := time.Now()
			api.Do("GET", configMaps+"?watch=true", "").Is(200, "")
			if lasted := time.Since(began); lasted < least || lasted > 2*least {
				t.Errorf("a watch lasted %s, want from %s to twice that", lasted, least)
			}
		}
		time.Sleep(time.Hour) // The feed outlives its last watcher, and the clock here is a fake.
	})
}
