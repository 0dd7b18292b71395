package custom_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs/verbstest"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// The answers that these tests expect are those of kube-apiserver in test/transcripts.

const (
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	definition  = definitions + "/widgets.example.com"
	widgets     = "/apis/example.com/v1/namespaces/a/widgets"
	one         = widgets + "/one"
	// passedOn is the answer of the handler after custom resources.
	passedOn = http.StatusTeapot
)

const everyVersion = `selectableFields: [{jsonPath: .spec.mode}], schema: {openAPIV3Schema: {type: object, properties: {
	spec: {type: object,
		x-kubernetes-validations: [{rule: "!has(self.low) || self.low <= 9", message: too high, fieldPath: .low}],
		properties: {
			replicas: {type: integer}, low: {type: integer}, note: {type: string},
			mode: {type: string, default: slow},
			fixed: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]},
			tags: {type: array, x-kubernetes-list-type: set, items: {type: string}},
			free: {type: object, x-kubernetes-preserve-unknown-fields: true},
			inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}}},
	status: {type: object, properties: {replicas: {type: integer}, selector: {type: string}}}}}}`

const widgetDefinition = `{metadata: {name: widgets.example.com}, spec: {
	group: example.com, scope: Namespaced, names: {plural: widgets, kind: Widget, listKind: WidgetCollection},
	versions: [
		{name: v1, served: true, storage: true, ` + everyVersion + `,
			subresources: {status: {}, scale: {specReplicasPath: .spec.replicas,
				statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}}},
		{name: v1beta1, served: true, storage: false, deprecated: true, ` + everyVersion + `},
		{name: v1alpha1, served: false, storage: false, ` + everyVersion + `}]}}`

// serve returns a client of an API that serves widgets, and the storage underneath.
func serve(t *testing.T) (verbstest.Client, storage.Store) {
	t.Helper()
	backend, allow, logger := memory.New(), authorizerfactory.NewAlwaysAllowAuthorizer(), hclog.NewNullLogger()
	objects := store.New(store.Options{Backend: backend, Prefix: "/registry", Logger: logger})
	var service *crd.Service
	served, err := builtin.Build(builtin.Dependencies{
		Store: objects, Authorizer: allow, Client: kubernetes.New((*rest.RESTClient)(nil)),
		DefinitionWritten: func(ctx context.Context, written *apiextensions.CustomResourceDefinition) {
			service.Written(ctx, written)
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	service = crd.New(crd.Options{
		Builtin: served, Store: objects, Directory: &groupversions.Directory{}, Logger: logger,
	})
	var running sync.WaitGroup
	running.Go(func() { service.Run(t.Context()) })
	t.Cleanup(running.Wait)
	if err := service.WaitSynced(t.Context()); err != nil {
		t.Fatal(err)
	}
	handlers := verbs.New(verbs.Options{Admission: admission.NewChainHandler(), Authorizer: allow, Logger: logger})
	next := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(passedOn) })
	api := verbstest.Client{T: t, Handler: handlers.Handler(served, service.Handler(handlers, next))}
	api.Do("POST", definitions, widgetDefinition).Is(201, "")
	return api, backend
}

func widget(metadata, content string) string {
	return fmt.Sprintf(`{apiVersion: example.com/v1, kind: Widget, metadata: {%s}, %s}`, metadata, content)
}

func TestRouting(t *testing.T) {
	api, _ := serve(t)
	api.Do("GET", widgets, "").Is(200, `{kind: WidgetCollection, apiVersion: example.com/v1, items: []}`)
	api.Do("POST", widgets, widget("name: one", "")).Is(201, "")
	api.Do("GET", "/apis/example.com/v1/widgets", "").Is(200, `{items: [{metadata: {name: one}}]}`)
	// Unlike a built-in resource, a custom one is routed by its verb alone.
	api.Do("HEAD", one, "").Is(200, "")
	api.Do("GET", one+"/other", "").Fails(404, `widgets.example.com "one" not found`)
	api.Do("DELETE", one+"/status", "").
		Fails(405, `delete is not supported on resources of kind "widgets.example.com"`)
	api.Do("PATCH", one, "{}", verbstest.StrategicPatch).Fails(415,
		"the body of the request was in an unknown format - accepted media types include: "+
			"application/json-patch+json, application/merge-patch+json, application/apply-patch+yaml")
	for _, path := range []string{
		"v1/widgets/one", "v9/namespaces/a/widgets", "v1alpha1/namespaces/a/widgets", "v1/namespaces/a/gadgets",
	} {
		api.Do("GET", "/apis/example.com/"+path, "").Is(passedOn, "")
	}
	api.Do("POST", "/apis/example.com/v1/widgets", widget("name: two", "")).Is(passedOn, "")
}

func TestPruningAndDefaulting(t *testing.T) {
	api, _ := serve(t)
	body := widget("name: one, odd: 1", `extra: 1, spec: {unknown: 1, note: null, free: {any: 1},
		inner: {apiVersion: v1, kind: Pod, metadata: {name: p, odd: 1}, x: 1}}`)
	const pruned = `{metadata: {name: one, odd: null}, extra: null, spec: {unknown: null, mode: slow, free: {any: 1},
		inner: {kind: Pod, metadata: {name: p, odd: null}, x: 1}}}`
	api.Do("POST", widgets+"?dryRun=All&fieldValidation=Ignore", body).Is(201, pruned).Warns()
	api.Do("POST", widgets, body).Is(201, pruned).Warns(`unknown field "metadata.odd"`, `unknown field "extra"`,
		`unknown field "spec.unknown"`, `unknown field "spec.inner.metadata.odd"`)
	api.Do("PATCH", one, `{spec: {mode: null, unknown: 1}}`, verbstest.MergePatch).
		Is(200, pruned).Warns(`unknown field "spec.unknown"`)

	const undecodable = `Widget in version "v1" cannot be handled as a Widget: `
	api.Do("POST", widgets+"?fieldValidation=Strict", widget("name: two, odd: 1", "spec: {unknown: 1}")).
		Fails(400, undecodable+`strict decoding error: unknown field "metadata.odd", unknown field "spec.unknown"`)
	api.Do("POST", widgets, widget("name: two, labels: 7", "")).Fails(400, undecodable+
		"json: cannot unmarshal number into Go struct field ObjectMeta.labels of type map[string]string")
}

func TestValidation(t *testing.T) {
	api, _ := serve(t)
	const invalid = `Widget.example.com "one" is invalid: `
	api.Do("POST", widgets, widget("name: one", "spec: {low: 10}")).
		Fails(422, invalid+"spec.low: Invalid value: too high")
	api.Do("POST", widgets, widget("name: one", "spec: {tags: [a, a]}")).
		Fails(422, invalid+`spec.tags[1]: Duplicate value: "a"`)
	api.Do("POST", widgets, `{apiVersion: example.com/v1, kind: Gadget, metadata: {name: one}}`).
		Fails(422, `Gadget.example.com "one" is invalid: kind: Invalid value: "Gadget": must be Widget`)
	api.Do("POST", widgets, `{apiVersion: example.com/v2, kind: Widget, metadata: {name: one}}`).Fails(400,
		"the API version in the data (example.com/v2) does not match the expected API version (example.com/v1)")

	api.Do("POST", widgets, widget("name: one", "spec: {fixed: a}")).Is(201, "")
	api.Do("PATCH", one, `{spec: {fixed: b}}`, verbstest.MergePatch).
		Fails(422, invalid+`spec.fixed: Invalid value: "b": is immutable`)
	api.Do("PUT", one, widget("name: one", "")).Fails(422, `widgets.example.com "one" is invalid: `+
		"metadata.resourceVersion: Invalid value: 0: must be specified for an update")
}

func TestApplyMergesAsTheSchemaSays(t *testing.T) {
	api, _ := serve(t)
	apply := func(manager, spec string) verbstest.Answer {
		return api.Do("PATCH", one+"?fieldManager="+manager, widget("name: one", "spec: "+spec), verbstest.Apply)
	}
	apply("first", "{low: 1, tags: [a]}").Is(201, `{spec: {mode: slow}}`)
	apply("second", "{low: 2}").Fails(409, `Apply failed with 1 conflict: conflict with "first": .spec.low`)
	apply("second", "{tags: [b]}").Is(200, `{spec: {low: 1, tags: [a, b]}}`)
}

func TestStatusIsWrittenApart(t *testing.T) {
	api, _ := serve(t)
	api.Do("POST", widgets, widget("name: one", "spec: {low: 1}, status: {replicas: 9}")).
		Is(201, `{status: null, metadata: {generation: 1}}`)
	const both = `{spec: {low: %d}, status: {replicas: %[1]d}}`
	api.Do("PATCH", one+"/status", fmt.Sprintf(both, 2), verbstest.MergePatch).
		Is(200, `{spec: {low: 1}, status: {replicas: 2}, metadata: {generation: 1}}`)
	api.Do("PATCH", one, fmt.Sprintf(both, 3), verbstest.MergePatch).
		Is(200, `{spec: {low: 3}, status: {replicas: 2}, metadata: {generation: 2}}`)
	api.Do("PATCH", widgets+"/absent/status?fieldManager=a", widget("name: absent", ""), verbstest.Apply).Is(404, "")
}

func TestScale(t *testing.T) {
	api, _ := serve(t)
	const scale = one + "/scale"
	const body = `{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: one, %s}, spec: {replicas: %d}}`
	// An object that is created with no field has no managers, and its updates then record none.
	created := api.Do("POST", widgets, widget("name: one", "spec: {low: 1}")).Is(201, "")
	api.Do("GET", scale, "").
		Fails(500, `Internal error occurred: the spec replicas field ".spec.replicas" does not exist`)
	api.Do("PATCH", scale, `{metadata: {labels: {c: d}}}`, verbstest.MergePatch).
		Fails(400, `the spec replicas field ".spec.replicas" cannot be empty`)

	api.Do("PATCH", one, `{spec: {replicas: 1}}`, verbstest.MergePatch).Is(200, "")
	api.Do("PATCH", one+"/status", `{status: {replicas: 2, selector: a=b}}`, verbstest.MergePatch).Is(200, "")
	api.Do("PUT", scale+"?fieldManager=scaler", fmt.Sprintf(body, "", 5)).Is(200, `{spec: {replicas: 5}}`)
	api.Do("GET", scale, "").Is(200, `{kind: Scale, apiVersion: autoscaling/v1, spec: {replicas: 5},
		status: {replicas: 2, selector: a=b}, metadata: {managedFields: null, uid: `+created.Metadata("uid")+`}}`)
	api.Do("GET", one, "").Is(200, `{spec: {replicas: 5}, metadata: {generation: 3}}`)

	stale := fmt.Sprintf("resourceVersion: %q", created.Metadata("resourceVersion"))
	api.Do("PUT", scale, fmt.Sprintf(body, stale, 6)).Is(409, `{reason: Conflict}`)
	api.Do("PATCH", scale, `{spec: {replicas: -1}}`, verbstest.MergePatch).Fails(422,
		`Widget.example.com "one" is invalid: .spec.replicas: Invalid value: -1: should be a non-negative integer`)
	api.Do("PATCH", scale+"?fieldManager=applier", fmt.Sprintf(body, "", 7), verbstest.Apply).Fails(409,
		`Apply failed with 1 conflict: conflict with "scaler" with subresource "scale" using autoscaling/v1: `+
			".spec.replicas")
}

func TestAnotherVersionServesTheSameObjects(t *testing.T) {
	api, backend := serve(t)
	const beta = "/apis/example.com/v1beta1/namespaces/a/widgets"
	const deprecated = "example.com/v1beta1 Widget is deprecated; use example.com/v1 Widget"
	api.Do("POST", beta, `{apiVersion: example.com/v1beta1, kind: Widget, metadata: {name: one}}`).
		Is(201, `{apiVersion: example.com/v1beta1}`).Warns(deprecated)
	api.Do("GET", one, "").Is(200, `{apiVersion: example.com/v1}`).Warns()
	api.Do("GET", beta+"/one/status", "").Is(404, "").Warns(deprecated)

	item, _, err := backend.Get(t.Context(), "/registry/example.com/widgets/a/one")
	if err != nil || !bytes.HasPrefix(item.Value, []byte(`{"apiVersion":"example.com/v1",`)) {
		t.Errorf("storage holds %s, %v", item.Value, err)
	}
}

func TestSelectableFields(t *testing.T) {
	api, _ := serve(t)
	api.Do("POST", widgets, widget("name: one", "spec: {}")).Is(201, "")
	api.Do("POST", widgets, widget("name: two", "spec: {mode: fast}")).Is(201, "")
	api.Do("GET", widgets+"?fieldSelector=spec.low=1", "").Fails(400, "field label not supported: spec.low")
	api.Do("DELETE", widgets+"?fieldSelector=spec.mode=slow", "").Is(200, `{items: [{metadata: {name: one}}]}`)
	api.Do("GET", widgets, "").Is(200, `{items: [{metadata: {name: two}}]}`)
}

func TestStoredObjectsAreReadUnderThePresentSchema(t *testing.T) {
	api, backend := serve(t)
	const value = `{"apiVersion":"example.com/v1","kind":"Widget",` +
		`"metadata":{"name":"one","namespace":"a","labels":7},"spec":{"low":1,"note":"kept"}}`
	old := storage.Write{Key: "/registry/example.com/widgets/a/one", Value: []byte(value)}
	if _, err := backend.Commit(t.Context(), old); err != nil {
		t.Fatal(err)
	}
	api.Do("GET", one, "").Is(200, `{metadata: {labels: null, generation: 1}, spec: {low: 1, note: kept, mode: slow}}`)

	changed := strings.ReplaceAll(widgetDefinition, "note: {type: string}", "added: {type: string, default: new}")
	api.Do("PATCH", definition, changed, verbstest.MergePatch).Is(200, "")
	api.Do("GET", one, "").Is(200, `{spec: {low: 1, note: null, added: new}}`)
}

func TestADefinitionOutlivesItsObjects(t *testing.T) {
	api, _ := serve(t)
	api.Do("POST", widgets, widget("name: one, finalizers: [example.com/hold]", "")).Is(201, "")
	uid := api.Do("GET", definition, "").Metadata("uid")
	api.Do("DELETE", definition+"?uid=other", "").Fails(409,
		`Operation cannot be fulfilled on customresourcedefinitions.apiextensions.k8s.io "widgets.example.com": `+
			"precondition failed: UID in precondition: other, UID in object meta: "+uid)
	api.Do("DELETE", definition, "").
		Is(200, `{metadata: {finalizers: [customresourcecleanup.apiextensions.k8s.io]}}`).Metadata("deletionTimestamp")
	api.Do("POST", widgets, widget("name: two", "")).Is(403, `{reason: Forbidden}`)

	api.Do("PATCH", one, `{metadata: {finalizers: null}}`, verbstest.MergePatch).Is(200, "")
	isGone := func(context.Context) (bool, error) { return api.Do("GET", definition, "").Code == 404, nil }
	if err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, isGone); err != nil {
		t.Fatalf("the definition stays: %v", err)
	}
}
