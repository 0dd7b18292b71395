package openapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

func TestOperations(t *testing.T) {
	const (
		root        = "/apis/apps/v1/"
		deployments = "namespaces/{namespace}/deployments"
	)
	want := map[string]string{
		"GET /version/":                               "getCodeVersion Info",
		"GET /api/":                                   "getCoreAPIVersions APIVersions",
		"GET /api/v1/":                                "getCoreV1APIResources APIResourceList",
		"GET /api/v1/namespaces":                      "listCoreV1Namespace NamespaceList",
		"GET /api/v1/namespaces/{name}":               "readCoreV1Namespace Namespace",
		"DELETE /api/v1/namespaces/{name}":            "deleteCoreV1Namespace Status",
		"GET /api/v1/watch/namespaces":                "watchCoreV1NamespaceList WatchEvent",
		"GET /api/v1/watch/namespaces/{name}":         "watchCoreV1Namespace WatchEvent",
		"GET /apis/":                                  "getAPIVersions APIGroupList",
		"GET /apis/apps/":                             "getAppsAPIGroup APIGroup",
		"GET " + root:                                 "getAppsV1APIResources APIResourceList",
		"GET " + root + "deployments":                 "listAppsV1DeploymentForAllNamespaces DeploymentList",
		"GET " + root + deployments:                   "listAppsV1NamespacedDeployment DeploymentList",
		"DELETE " + root + deployments:                "deleteAppsV1CollectionNamespacedDeployment Status",
		"GET " + root + deployments + "/{name}":       "readAppsV1NamespacedDeployment Deployment",
		"PUT " + root + deployments + "/{name}":       "replaceAppsV1NamespacedDeployment Deployment",
		"PATCH " + root + deployments + "/{name}":     "patchAppsV1NamespacedDeployment Deployment",
		"DELETE " + root + deployments + "/{name}":    "deleteAppsV1NamespacedDeployment Deployment",
		"GET " + root + deployments + "/{name}/scale": "readAppsV1NamespacedDeploymentScale Scale",

		"GET /.well-known/openid-configuration/": "getServiceAccountIssuerOpenIDConfiguration ",
		"GET /openid/v1/jwks/":                   "getServiceAccountIssuerOpenIDKeyset ",

		"GET " + root + "watch/deployments":                "watchAppsV1DeploymentListForAllNamespaces WatchEvent",
		"GET " + root + "watch/" + deployments:             "watchAppsV1NamespacedDeploymentList WatchEvent",
		"GET " + root + "watch/" + deployments + "/{name}": "watchAppsV1NamespacedDeployment WatchEvent",
	}
	handler, _ := testHandler(testGroups())
	got := map[string]string{}
	for url, item := range getJSON[spec.Swagger](t, handler, v2Path).Paths.Paths {
		for method, op := range map[string]*spec.Operation{"GET": item.Get, "PUT": item.Put, "POST": item.Post,
			"PATCH": item.Patch, "DELETE": item.Delete} {
			if op != nil {
				answer := op.Responses.StatusCodeResponses[http.StatusOK].Schema.Ref.String()
				got[method+" "+url] = op.ID + " " + strings.TrimPrefix(path.Ext(answer), ".")
			}
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("operations and their answers:\n got %v\nwant %v", got, want)
	}
}

func TestWhatKubectlReads(t *testing.T) {
	handler, _ := testHandler(testGroups())
	document := getJSON[spec3.OpenAPI](t, handler, appsPath)
	schemas := document.Components.Schemas
	patch := document.Paths.Paths["/apis/apps/v1/namespaces/{namespace}/deployments/{name}"].Patch

	if !slices.ContainsFunc(patch.Parameters,
		func(p *spec3.Parameter) bool { return p.Name == "fieldValidation" && p.In == "query" }) {
		t.Error("PATCH lacks the fieldValidation parameter")
	}
	if patch.RequestBody.Content["application/strategic-merge-patch+json"] == nil {
		t.Error("PATCH does not take a strategic merge patch")
	}
	containers := schemas["io.k8s.api.core.v1.PodSpec"].Properties["containers"]
	kindsOf := func(name string) any { return schemas[name].Extensions[kindExtension] }
	const watchKinds = `[{"group":"","kind":"WatchEvent","version":"v1"},` +
		`{"group":"apps","kind":"WatchEvent","version":"v1"}]`
	for want, value := range map[string]any{
		`{"group":"apps","kind":"Deployment","version":"v1"}`:   patch.Extensions[kindExtension],
		`[{"group":"apps","kind":"Deployment","version":"v1"}]`: kindsOf("io.k8s.api.apps.v1.Deployment"),

		`"name"`:                       containers.Extensions["x-kubernetes-patch-merge-key"],
		`["Recreate","RollingUpdate"]`: schemas["io.k8s.api.apps.v1.DeploymentStrategy"].Properties["type"].Enum,

		watchKinds: kindsOf("io.k8s.apimachinery.pkg.apis.meta.v1.WatchEvent"),
	} {
		if got, err := json.Marshal(value); err != nil || string(got) != want {
			t.Errorf("got %s, want %s: %v", got, want, err)
		}
	}
}
