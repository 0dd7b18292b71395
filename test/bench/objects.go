package main

import (
	"fmt"
	"strconv"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
)

const (
	// shards is how many values the label that selects 1% of the Pods has.
	shards = 100
	// sidecarImage is in every Pod once, so it counts a list's items.
	sidecarImage = "example.test/log-shipper:2.4"
)

var protobufEncoder = func() runtime.Encoder {
	offer, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), asProtobuf)
	return scheme.Codecs.EncoderForVersion(offer.Serializer, schema.GroupVersions{corev1.SchemeGroupVersion, coordinationv1.SchemeGroupVersion})
}()

func protobuf(object runtime.Object) []byte {
	return []byte(runtime.EncodeOrDie(protobufEncoder, object))
}

func podName(index int) string { return fmt.Sprintf("web-%06d", index) }

func pod(index int) *corev1.Pod {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	resources := corev1.ResourceRequirements{Requests: size, Limits: size}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: podName(index), Labels: map[string]string{"app": "web", "tier": "front", "shard": strconv.Itoa(index % shards)}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "web", Image: "example.test/web:1.8", Resources: resources,
			Ports:          []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
			Env:            []corev1.EnvVar{{Name: "MODE", Value: "production"}, {Name: "LOG_LEVEL", Value: "info"}, {Name: "INDEX", Value: strconv.Itoa(index)}},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8080)}}},
		}, {
			Name: "logs", Image: sidecarImage, Resources: resources, Env: []corev1.EnvVar{{Name: "SOURCE", Value: "/var/log/web"}},
		}}},
	}
}

func configMap(index int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("map-", index)}, Data: map[string]string{"text": strings.Repeat("x", 500)}}
}

// customGroup spreads the CRDs over 25 groups, as operators' do.
func customGroup(kind int) string { return fmt.Sprintf("group%d.example.test", kind%25) }

func customPath(kind int) string {
	return fmt.Sprintf("/apis/%s/v1/namespaces/%s/kind%ds", customGroup(kind), namespace, kind)
}

// definition is a CRD of 12 KB: 20 described sections with typed, bounded and defaulted fields.
func definition(kind int) []byte {
	description := strings.Repeat("Says how this part behaves. ", 4)
	sections := make([]string, 20)
	for i := range sections {
		sections[i] = fmt.Sprintf(`"section%d":{"type":"object","description":%q,"properties":{`+
			`"name":{"type":"string","maxLength":63,"description":%[2]q},"replicas":{"type":"integer","minimum":0,"default":1,"description":%[2]q},`+
			`"tags":{"type":"array","items":{"type":"string"}}}}`, i, description)
	}
	return fmt.Appendf(nil, `{"metadata":{"name":"kind%[1]ds.%[2]s"},"spec":{"group":%[2]q,"scope":"Namespaced","names":{"plural":"kind%[1]ds","kind":"Kind%[1]d"},`+
		`"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","properties":{"spec":{"type":"object","properties":{%[3]s}}}}}}]}}`,
		kind, customGroup(kind), strings.Join(sections, ","))
}

func customObject(kind, index int) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"%s/v1","kind":"Kind%d","metadata":{"name":"object-%d"},"spec":{"section0":{"name":"first","tags":["a","b"]},"section1":{"replicas":3}}}`,
		customGroup(kind), kind, index)
}
