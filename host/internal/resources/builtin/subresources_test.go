package builtin

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs/verbstest"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

func serveInProcess(t *testing.T) verbstest.Client {
	t.Helper()
	allow, logger := authorizerfactory.NewAlwaysAllowAuthorizer(), hclog.NewNullLogger()
	objects := store.New(store.Options{Backend: memory.New(), Prefix: "/registry", Logger: logger})
	served, err := Build(Dependencies{Store: objects, Authorizer: allow, Client: fake.NewSimpleClientset()})
	if err != nil {
		t.Fatal(err)
	}
	handlers := verbs.New(verbs.Options{Admission: admission.NewChainHandler(), Authorizer: allow, Logger: logger})
	return verbstest.Client{T: t, Handler: handlers.Handler(served, http.NotFoundHandler())}
}

func TestEachWorkloadScales(t *testing.T) {
	api := serveInProcess(t)
	for path, selector := range map[string]string{
		"/apis/apps/v1/namespaces/a/deployments":      "{matchLabels: {app: web}}",
		"/apis/apps/v1/namespaces/a/replicasets":      "{matchLabels: {app: web}}",
		"/apis/apps/v1/namespaces/a/statefulsets":     "{matchLabels: {app: web}}",
		"/api/v1/namespaces/a/replicationcontrollers": "{app: web}",
	} {
		created := api.Do("POST", path, `{metadata: {name: web}, spec: {replicas: 2, selector: `+selector+`,
			template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}}}`).Is(201, "")
		scale := path + "/web/scale"
		api.Do("GET", scale, "").Is(200, `{kind: Scale, apiVersion: autoscaling/v1, spec: {replicas: 2},
			status: {replicas: 0, selector: app=web}, metadata: {uid: `+created.Metadata("uid")+`}}`)
		api.Do("PUT", scale, `{metadata: {name: web}, spec: {replicas: 3}}`).Is(200, `{spec: {replicas: 3}}`)
		api.Do("GET", path+"/web", "").Is(200, `{spec: {replicas: 3}, metadata: {generation: 2}}`)

		stale := fmt.Sprintf(`{metadata: {name: web, resourceVersion: %q}}`, created.Metadata("resourceVersion"))
		api.Do("PUT", scale, stale).Is(409, `{reason: Conflict}`)
		api.Do("PATCH", scale, `{spec: {replicas: -1}}`, verbstest.MergePatch).Fails(422,
			`Scale.autoscaling "web" is invalid: spec.replicas: Invalid value: -1: must be greater than or equal to 0`)
		api.Do("PATCH", path+"/absent/scale?fieldManager=a",
			`{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: absent}}`, verbstest.Apply).Is(404, "")
	}
}

func TestANamespaceGoesInTwoSteps(t *testing.T) {
	api := serveInProcess(t)
	const path = "/api/v1/namespaces/a"
	uid := api.Do("POST", "/api/v1/namespaces", `{metadata: {name: a}}`).Is(201, "").Metadata("uid")
	api.Do("DELETE", "/api/v1/namespaces", "").Is(405, "")
	api.Do("DELETE", path+"?uid=another", "").Fails(409, `Operation cannot be fulfilled on namespaces "a": `+
		"Precondition failed: UID in precondition: another, UID in object meta: "+uid)
	for range 2 {
		api.Do("DELETE", path, "").Is(200, `{status: {phase: Terminating}, spec: {finalizers: [kubernetes]}}`)
	}
	api.Do("PUT", path+"/finalize", `{metadata: {name: a}, spec: {finalizers: []}}`).Is(200, "")
	api.Do("GET", path, "").Is(404, "")
}

func TestAnEvictionHonoursItsPreconditions(t *testing.T) {
	api := serveInProcess(t)
	const pods = "/api/v1/namespaces/a/pods"
	pod := api.Do("POST", pods, `{metadata: {name: web}, spec: {containers: [{name: app, image: app}]}}`).Is(201, "")
	evict := func(preconditions string) verbstest.Answer {
		return api.Do("POST", pods+"/web/eviction", `{apiVersion: policy/v1, kind: Eviction, metadata: {name: web},
			deleteOptions: {preconditions: {`+preconditions+`}}}`)
	}
	const mismatch = `Operation cannot be fulfilled on Pod "web": the %[1]s in the precondition (99) ` +
		"does not match the %[1]s in record (%s). The object might have been %s"
	version := pod.Metadata("resourceVersion")
	evict(`resourceVersion: "99"`).Fails(409, fmt.Sprintf(mismatch, "ResourceVersion", version, "modified"))
	evict(fmt.Sprintf(`uid: "99", resourceVersion: %q`, version)).
		Fails(409, fmt.Sprintf(mismatch, "UID", pod.Metadata("uid"), "deleted and then recreated"))
	evict(fmt.Sprintf(`resourceVersion: %q`, version)).Is(201, `{status: Success}`)
	api.Do("GET", pods+"/web", "").Is(404, "")
}
