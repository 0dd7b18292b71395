package main

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/types"
)

const (
	namespace = "bench"
	core      = "/api/v1/namespaces/" + namespace

	pods        = core + "/pods"
	configMaps  = core + "/configmaps"
	secrets     = core + "/secrets"
	services    = core + "/services"
	leases      = "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases"
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
)

// Each marker is something that the server adds, or that only this request can have brought about.

func podPath(index int) string { return pods + "/" + podName(index) }

func postPod(index int) request {
	return request{method: http.MethodPost, path: pods, media: asProtobuf, body: protobuf(pod(index)), marker: "Pending"}
}

func readPod(index int) request {
	return request{method: http.MethodGet, path: podPath(index), media: asProtobuf, marker: podName(index)}
}

func annotatePod(index int, note string) request {
	return request{method: http.MethodPatch, path: podPath(index), media: asProtobuf, bodyType: string(types.StrategicMergePatchType),
		body: fmt.Appendf(nil, `{"metadata":{"annotations":{"note":%q}}}`, note), marker: note}
}

func applyPodLabel(index int, note string) request {
	return request{method: http.MethodPatch, path: podPath(index) + "?fieldManager=applier", bodyType: string(types.ApplyYAMLPatchType),
		body: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q,"labels":{"note":%q}}}`, podName(index), note), marker: note}
}

// listPods expects exactly want Pods, or any number but none if that is 0.
func listPods(query, media string, want int) request {
	return request{method: http.MethodGet, path: pods + query, media: media, marker: sidecarImage, count: want}
}

func postConfigMap(index int) request {
	return request{method: http.MethodPost, path: configMaps, media: asProtobuf, body: protobuf(configMap(index)), marker: fmt.Sprint("map-", index)}
}

const releaseVersions = 10

// postRelease stores one version of a release, as Helm does. Its data is compressed, and so looks random.
func postRelease(index int) request {
	release, version := index/releaseVersions, index%releaseVersions+1
	data := make([]byte, 10<<10)
	_, _ = rand.Read(data) // It never fails.
	const secret = `{"metadata":{"name":"sh.helm.release.v1.app-%[1]d.v%[2]d","labels":{"owner":"helm","name":"app-%[1]d",` +
		`"status":"superseded","version":"%[2]d"}},"type":"helm.sh/release.v1","data":{"release":%[3]q}}`
	return request{method: http.MethodPost, path: secrets, marker: `"uid"`,
		body: fmt.Appendf(nil, secret, release, version, base64.StdEncoding.EncodeToString(data))}
}

func listRelease(release int) request {
	return request{method: http.MethodGet, path: fmt.Sprint(secrets, "?labelSelector=owner%3Dhelm,name%3Dapp-", release),
		media: asProtobuf, marker: "helm.sh/release.v1", count: releaseVersions}
}

func postService(index int) request {
	return request{method: http.MethodPost, path: services, marker: `"nodePort":3`,
		body: fmt.Appendf(nil, `{"metadata":{"name":"service-%d"},"spec":{"type":"NodePort","selector":{"app":"web"},"ports":[{"port":80}]}}`, index)}
}

func postDefinition(kind int) request {
	return request{method: http.MethodPost, path: definitions, body: definition(kind), marker: `"uid"`}
}

// postCustom waits for the kind to be served, and expects the schema's default.
func postCustom(kind, index int) request {
	return request{method: http.MethodPost, path: customPath(kind), body: customObject(kind, index), retryOn: http.StatusNotFound, marker: `"replicas":1`}
}

func mergeCustom(kind, index int) request {
	return request{method: http.MethodPatch, path: fmt.Sprint(customPath(kind), "/object-", index), bodyType: string(types.MergePatchType),
		body: []byte(`{"spec":{"section1":{"replicas":5}}}`), marker: `"generation":2`}
}
