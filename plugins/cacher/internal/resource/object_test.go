package resource

import (
	"bytes"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// Selectors are judged by package stored's readers. They are held to Kubernetes' decoders here, so that
// the SDK need not require those.

var nodeName = stored.Path{Names: []string{"spec", "nodeName"}, Numbers: []int32{2, 10}}

func envelope(payload []byte) string {
	data, _ := (&runtime.Unknown{Raw: payload}).Marshal()
	return "k8s\x00" + string(data)
}

// samples maps values to whether their labels must be readable.
func samples() map[string]bool {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"app": "web", "empty": ""}},
		Spec:       corev1.PodSpec{NodeName: "n1"},
	}
	message, _ := pod.Marshal()
	text, _ := json.Marshal(pod)
	const odd = " {\r\n\"x\" : [{\"labels\":\"}\\\"\"}] , " +
		"\"metad\\u0061ta\" : { \"labels\" : { \"a\" : \"\\u003c\" , \"a\" : \"2\" } } } "
	return map[string]bool{
		envelope(message): true, string(text): true, odd: true, `{}`: true,
		`{"metadata":null,"spec":{"nodeName":null}}`:                                  true,
		`{"Metadata":{"labels":{"a":"1"}},"metadata":{"annotations":{"labels":"x"}}}`: true,

		envelope(message[:len(message)-1]): false, envelope(append(bytes.Clone(message), message...)): false,
		"": false, "k8s\x00": false, "null": false, "metadata: {labels: {a: b}}": false,
		string(text[:len(text)-1]): false, `{"metadata":{"labels":{"a":1}}}`: false,
		`{"metadata":{"labels":[]}}`: false, `{"metadata":{"labels":{"a":"1"}},"metadata":{}}`: false,
	}
}

func TestWhatIsReadable(t *testing.T) {
	for value, want := range samples() {
		if _, got := stored.ReadLabels([]byte(value)); got != want {
			t.Errorf("%q: readable is %t", value, got)
		}
	}
}

func decode(value []byte) (pod corev1.Pod, err error) {
	data, protobuf := bytes.CutPrefix(value, []byte("k8s\x00"))
	if !protobuf {
		return pod, json.Unmarshal(value, &pod)
	}
	var unknown runtime.Unknown
	if err := unknown.Unmarshal(data); err != nil {
		return pod, err
	}
	return pod, pod.Unmarshal(unknown.Raw)
}

func FuzzAgreesWithKubernetesDecoders(f *testing.F) {
	for value := range samples() {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		labels, labelsOK := stored.ReadLabels(value)
		node, nodeOK := stored.ReadField(value, nodeName)
		pod, err := decode(value)
		if err != nil {
			return
		}
		got := map[string]string{}
		for _, label := range labels {
			found, _ := labels.Get(string(label.Key))
			got[string(label.Key)] = string(found)
		}
		if labelsOK && !maps.Equal(got, pod.Labels) || nodeOK && string(node) != pod.Spec.NodeName {
			t.Errorf("read %q and %q, want %q and %q", got, node, pod.Labels, pod.Spec.NodeName)
		}
	})
}
