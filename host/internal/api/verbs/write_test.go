package verbs_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/authorization/authorizerfactory"

	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs/verbstest"
)

const (
	conflict = `Operation cannot be fulfilled on configmaps "one": `
	modified = conflict + "the object has been modified; please apply your changes to the latest version and try again"
)

func TestCreate(t *testing.T) {
	api, _ := serve(t)
	api.Do("POST", configMaps, `{metadata: {name: one}}`).Fails(409, `configmaps "one" already exists`)
	api.Do("POST", configMaps, `{metadata: {name: two, namespace: b}}`).
		Fails(400, "the namespace of the provided object does not match the namespace sent on the request")
	api.Do("POST", configMaps+"?fieldManager="+strings.Repeat("a", 129), `{metadata: {name: two}}`).
		Fails(422, `CreateOptions.meta.k8s.io "" is invalid: fieldManager: Too long: may not be more than 128 bytes`)

	owned := api.Do("POST", configMaps, `{metadata: {name: owned, uid: mine, deletionGracePeriodSeconds: 5,
		deletionTimestamp: "2001-01-01T00:00:00Z"}, data: {a: "1"}}`, "User-Agent: tool/1.0").
		Is(201, `{metadata: {namespace: a, deletionTimestamp: null, deletionGracePeriodSeconds: null,
			managedFields: [{manager: tool, operation: Update}]}}`)
	if owned.Metadata("uid") == "mine" {
		t.Error("a client chose its object's UID")
	}

	made := api.Do("POST", configMaps, `{metadata: {generateName: made-}}`).Is(201, "").Metadata("name")
	if !strings.HasPrefix(made, "made-") || len(made) != len("made-")+5 {
		t.Errorf("the generated name is %q", made)
	}
	api.Do("GET", configMaps+"/"+made, "").Is(200, "")

	const owner = `{apiVersion: v1, kind: Pod, name: a, uid: u1}`
	api.Do("POST", configMaps, `{metadata: {name: twice, ownerReferences: [`+owner+`, `+owner+`]}}`).
		Is(201, `{metadata: {ownerReferences: [`+owner+`]}}`).
		Warns(".metadata.ownerReferences contains duplicate entries; API server dedups owner references in 1.20+, " +
			"and may reject such requests as early as 1.24; please fix your requests; duplicate UID(s) observed: u1")
}

func TestFieldValidation(t *testing.T) {
	api, _ := serve(t)
	const path, body = configMaps + "?dryRun=All&fieldValidation=", `{metadata: {name: two}, odd: 1}`
	api.Do("POST", path, body).Is(201, `{odd: null}`).Warns(`unknown field "odd"`)
	api.Do("POST", path+"Ignore", body).Is(201, `{odd: null}`).Warns()
	api.Do("POST", path+"Strict", body).Fails(400,
		`ConfigMap in version "v1" cannot be handled as a ConfigMap: strict decoding error: unknown field "odd"`)
	for _, kind := range []string{verbstest.MergePatch, verbstest.StrategicPatch} {
		api.Do("PATCH", one, `{odd: 1}`, kind).Is(200, "").Warns(`unknown field "odd"`)
		api.Do("PATCH", one+"?fieldValidation=Strict", `{odd: 1}`, kind).Is(422, `{reason: Invalid}`)
	}
}

func TestUpdate(t *testing.T) {
	api, created := serve(t)
	atFirst := fmt.Sprintf(`{metadata: {name: one, resourceVersion: %q}, data: {a: "3"}}`,
		created.Metadata("resourceVersion"))
	second := api.Do("PUT", one, atFirst).Is(200, `{data: {a: "3", b: null}}`).Metadata("resourceVersion")
	api.Do("PUT", one, atFirst).Fails(409, modified)
	// A write that changes nothing makes no revision.
	api.Do("PUT", one, `{metadata: {name: one}, data: {a: "3"}}`).
		Is(200, fmt.Sprintf(`{metadata: {resourceVersion: %q}}`, second))

	api.Do("PUT", one, `{metadata: {name: one, uid: another}}`).Fails(409, conflict+
		"StorageError: invalid object, Code: 4, Key: /registry/configmaps/a/one, ResourceVersion: 0, "+
		"AdditionalErrorMsg: Precondition failed: UID in precondition: another, UID in object meta: "+
		created.Metadata("uid"))
	api.Do("PUT", one, `{metadata: {name: another}}`).
		Fails(400, "the name of the object (another) does not match the name on the URL (one)")
	api.Do("PUT", one, `{data: {a: "5"}}`).
		Fails(400, "the name of the object (one based on URL) was undeterminable: name must be provided")
	api.Do("PUT", configMaps+"/absent", `{metadata: {name: absent}}`).Fails(404, `configmaps "absent" not found`)
}

func TestPatch(t *testing.T) {
	api, created := serve(t)
	api.Do("PATCH", one, `{data: {a: null, c: "3"}}`, verbstest.MergePatch).Is(200, `{data: {a: null, b: "2", c: "3"}}`)
	api.Do("PATCH", one, `[{op: move, from: /data/b, path: /data/d}]`, verbstest.JSONPatch).
		Is(200, `{data: {b: null, c: "3", d: "2"}}`)
	api.Do("PATCH", one, `[{op: add, path: /data/h, value: "7"}, {op: test, path: /data/c, value: other}]`,
		verbstest.JSONPatch).Is(422, `{reason: Invalid}`)
	api.Do("GET", one, "").Is(200, `{data: {h: null}}`)

	// Only a strategic patch merges a list.
	api.Do("PATCH", one, `{metadata: {finalizers: [x/a]}}`, verbstest.MergePatch).Is(200, "")
	api.Do("PATCH", one, `{metadata: {finalizers: [x/b]}}`, verbstest.StrategicPatch).
		Is(200, `{metadata: {finalizers: [x/b, x/a]}, data: {c: "3"}}`)
	api.Do("PATCH", one, `{metadata: {finalizers: [x/c]}}`, verbstest.MergePatch).
		Is(200, `{metadata: {finalizers: [x/c]}}`)

	stale := fmt.Sprintf(`{metadata: {resourceVersion: %q}}`, created.Metadata("resourceVersion"))
	for _, kind := range []string{verbstest.MergePatch, verbstest.StrategicPatch} {
		api.Do("PATCH", one, stale, kind).Fails(409, modified)
		api.Do("PATCH", one, `{metadata: {name: another}}`, kind).
			Fails(400, "the name of the object (another) does not match the name on the URL (one)")
		api.Do("PATCH", one, `{"data":`, kind).Fails(400, "invalid JSON patch")
		api.Do("PATCH", configMaps+"/absent", `{}`, kind).Fails(404, `configmaps "absent" not found`)
	}
	api.Do("PATCH", one+"?force=true", `{}`, verbstest.MergePatch).Fails(422,
		`PatchOptions.meta.k8s.io "" is invalid: force: Forbidden: may not be specified for non-apply patch`)
}

func intent(metadata, data string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {%s}, data: {%s}}`, metadata, data)
}

func TestApply(t *testing.T) {
	api, _ := serve(t)
	apply := func(query, data string) verbstest.Answer {
		return api.Do("PATCH", configMaps+"/two?"+query, intent("name: two", data), verbstest.Apply)
	}
	apply("", "").Fails(422,
		`PatchOptions.meta.k8s.io "" is invalid: fieldManager: Required value: is required for apply patch`)
	version := apply("fieldManager=first", `a: "1", b: "2"`).
		Is(201, `{metadata: {managedFields: [{manager: first, operation: Apply}]}}`).Metadata("resourceVersion")
	apply("fieldManager=first", `a: "1", b: "2"`).Is(200, fmt.Sprintf(`{metadata: {resourceVersion: %q}}`, version))
	apply("fieldManager=second", `a: other`).
		Fails(409, `Apply failed with 1 conflict: conflict with "first": .data.a`)
	apply("fieldManager=second&force=true", `a: other`).Is(200, `{data: {a: other, b: "2"}}`)
	apply("fieldManager=first", "").Is(200, `{data: {a: other, b: null}}`)

	api.Do("PATCH", configMaps+"/three?fieldManager=a", intent("name: three, uid: another", ""), verbstest.Apply).
		Fails(409, `Operation cannot be fulfilled on configmaps "three": uid mismatch: `+
			"the provided object specified uid another, and no existing object was found")
}

func TestAnApplyThatCreatesNeedsTheRightToCreate(t *testing.T) {
	api := clientOf(t, newVerbs(&witness{}, authorizerfactory.NewAlwaysDenyAuthorizer()), newCatalog())
	api.Do("PATCH", one+"?fieldManager=a", intent("name: one", ""), verbstest.Apply).Is(403, `{reason: Forbidden}`)
	api.Do("POST", configMaps, `{metadata: {name: one}}`).Is(201, "")
	api.Do("PATCH", one+"?fieldManager=a", intent("name: one", "a: b"), verbstest.Apply).Is(200, "")
}

func TestDelete(t *testing.T) {
	api, created := serve(t)
	uid := created.Metadata("uid")
	mismatch := `Operation cannot be fulfilled on ConfigMap "one": the UID in the precondition (another) ` +
		"does not match the UID in record (" + uid + "). The object might have been deleted and then recreated"
	api.Do("DELETE", one, `{preconditions: {uid: another}}`).Fails(409, mismatch)
	api.Do("DELETE", one+"?uid=another", "").Fails(409, mismatch)
	api.Do("DELETE", one, `{propagationPolicy: Nonsense}`).Is(422, `{details: {kind: DeleteOptions}}`)
	// With a body, the query is ignored.
	api.Do("DELETE", one+"?propagationPolicy=Orphan", `{preconditions: {uid: `+uid+`}}`).
		Is(200, `{kind: Status, status: Success, details: {name: one, kind: configmaps, uid: `+uid+`}}`)
	api.Do("DELETE", one, "").Fails(404, `configmaps "one" not found`)
}

func TestAFinalizerHoldsADeletedObject(t *testing.T) {
	api, _ := serve(t)
	api.Do("PATCH", one, `{metadata: {finalizers: [x/a]}}`, verbstest.MergePatch).Is(200, "")
	api.Do("DELETE", one, "").Is(200, `{kind: ConfigMap}`).Metadata("deletionTimestamp")
	api.Do("DELETE", one+"?orphanDependents=false", "").Is(202, `{kind: ConfigMap}`)
	api.Do("POST", configMaps, `{metadata: {name: one}}`).
		Fails(409, `object is being deleted: configmaps "one" already exists`)
	api.Do("PATCH", one, `[{op: remove, path: /metadata/finalizers}]`, verbstest.JSONPatch).Is(200, "")
	api.Do("GET", one, "").Is(404, "")
}

func TestDeleteCollection(t *testing.T) {
	api, _ := serve(t)
	api.Do("POST", configMaps, `{metadata: {name: gone, labels: {set: first}}}`).Is(201, "")
	api.Do("POST", configMaps, `{metadata: {name: held, labels: {set: first}, finalizers: [x/a]}}`).Is(201, "")
	api.Do("POST", "/api/v1/namespaces/b/configmaps", `{metadata: {name: apart, labels: {set: first}}}`).Is(201, "")
	api.Do("DELETE", configMaps+"?fieldSelector=unknown=1", "").Is(400, `{reason: BadRequest}`)
	api.Do("DELETE", configMaps, `{ignoreStoreReadErrorWithClusterBreakingPotential: true}`).Is(422, "")
	api.Do("DELETE", configMaps+"?labelSelector=set=first", "").
		Is(200, `{kind: ConfigMapList, items: [{metadata: {name: gone}}, {metadata: {name: held}}]}`)
	api.Do("GET", "/api/v1/configmaps", "").
		Is(200, `{items: [{metadata: {name: held}}, {metadata: {name: one}}, {metadata: {name: apart}}]}`)
}

func TestADryRunAnswersAndStoresNothing(t *testing.T) {
	api, _ := serve(t)
	before := api.Do("GET", configMaps, "").Body.String()
	const dry = "?dryRun=All&fieldManager=a"
	api.Do("POST", configMaps+dry, `{metadata: {name: two}}`).Is(201, `{metadata: {resourceVersion: null}}`)
	api.Do("POST", configMaps+dry, `{metadata: {name: one}}`).Is(409, `{reason: AlreadyExists}`)
	api.Do("PUT", one+dry, `{metadata: {name: one}, data: {a: put}}`).Is(200, `{data: {a: put}}`)
	api.Do("PATCH", one+dry, `{data: {a: patched}}`, verbstest.MergePatch).Is(200, `{data: {a: patched}}`)
	api.Do("PATCH", configMaps+"/two"+dry, intent("name: two", "a: b"), verbstest.Apply).Is(201, `{data: {a: b}}`)
	api.Do("DELETE", one+dry, "").Is(200, `{status: Success}`)
	api.Do("DELETE", configMaps+dry, "").Is(200, `{items: [{metadata: {name: one}}]}`)
	if after := api.Do("GET", configMaps, "").Body.String(); after != before {
		t.Errorf("the list went from %s to %s", before, after)
	}
}

func TestWhatAdmissionIsTold(t *testing.T) {
	seen := &witness{}
	api := clientOf(t, newVerbs(seen, authorizerfactory.NewAlwaysAllowAuthorizer()), newCatalog())
	expect := func(calls ...string) {
		t.Helper()
		if !slices.Equal(seen.calls, calls) {
			t.Errorf("admission saw %q, want %q", seen.calls, calls)
		}
		seen.calls = nil
	}
	api.Do("PATCH", one+"?fieldManager=a", intent("name: one", ""), verbstest.Apply).Is(201, "")
	expect("mutate CREATE a/one", "validate CREATE a/one")
	api.Do("PATCH", one+"?dryRun=All", `{data: {a: b}}`, verbstest.MergePatch).Is(200, "")
	expect("mutate UPDATE a/one dry", "validate UPDATE a/one dry")
	api.Do("DELETE", one, "").Is(200, "")
	expect("mutate DELETE a/one", "validate DELETE a/one")
	api.Do("POST", "/api/v1/namespaces", `{metadata: {name: own}}`).Is(201, "")
	expect("mutate CREATE own/own", "validate CREATE own/own")

	api.Do("POST", configMaps, `{metadata: {name: mutated}}`).Is(201, "")
	api.Do("POST", configMaps, `{metadata: {name: refused}}`).Is(403, `{reason: Forbidden}`)
	api.Do("GET", configMaps, "").Is(200, `{items: [{metadata: {name: mutated, labels: {by: admission}}}]}`)
}

func TestLimits(t *testing.T) {
	api, _ := serve(t)
	const small = `{"metadata":{"name":"exact"}}`
	largest := small + strings.Repeat(" ", 3<<20-len(small))
	api.Do("POST", configMaps, largest).Is(201, `{metadata: {name: exact}}`)
	for method, path := range map[string]string{"POST": configMaps, "PUT": one, "DELETE": one} {
		api.Do(method, path, largest+" ").Fails(413, "Request entity too large: limit is 3145728")
	}
	api.Do("PATCH", one, largest+" ", verbstest.MergePatch).Fails(413, "Request entity too large: limit is 3145728")

	api.Do("PATCH", one, "["+strings.Repeat("{op: test}, ", 10001)+"]", verbstest.JSONPatch).
		Fails(413, "Request entity too large: The allowed maximum operations in a JSON patch is 10000, got 10001")
	api.Do("GET", configMaps+"?labelSelector="+strings.Repeat("a", 65537), "").
		Fails(400, "labelSelector has 65537 bytes, and the limit is 65536")
}

func TestAnObjectThatStorageRefusesIsTriedWithoutManagedFields(t *testing.T) {
	api, _ := serve(t)
	// managedFields repeat each key, so this fits only without them.
	withKey := func(name string, bytes int) string {
		return fmt.Sprintf(`{"metadata":{"name":%q},"data":{%q:""}}`, name, strings.Repeat("x", bytes))
	}
	api.Do("POST", configMaps, withKey("two", 1_700_000)).Fails(500, "etcdserver: request is too large")
	api.Do("POST", configMaps, withKey("two", 900_000)).Is(201, `{metadata: {name: two, managedFields: null}}`)
	api.Do("PUT", one, withKey("one", 900_000)).Is(200, `{metadata: {name: one, managedFields: null}}`)
}
