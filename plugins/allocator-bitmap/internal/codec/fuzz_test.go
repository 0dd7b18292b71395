package codec

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

func FuzzAllocationsSurviveStorage(f *testing.F) {
	for _, extent := range []string{"fd00::/64", "10.0.0.0/29", "30000-30009"} {
		taken := bitmap.New(must(bitmap.Parse(extent)))
		taken.Set(3, true)
		if extent == "fd00::/64" {
			taken.Set(1<<63, true)
		}
		f.Add(EncodeAllocation(taken))
	}
	codec := kubernetesCodec()
	f.Fuzz(func(t *testing.T, value []byte) {
		taken, _, err := DecodeAllocation(value)
		if err != nil {
			return
		}
		offsets := slices.Collect(taken.All())
		if used, free := taken.Count(); used != len(offsets) || free < 0 {
			t.Errorf("%d are used and %d free, with these taken: %v", used, free, offsets)
		}
		for _, offset := range offsets {
			if _, ok := taken.Space().Offset(taken.Space().Text(offset)); !ok || !taken.Has(offset) {
				t.Errorf("value %d of %s can't be released", offset, taken.Space().Extent)
			}
		}
		rewritten := must(runtime.Encode(codec, must(runtime.Decode(codec, EncodeAllocation(taken)))))
		again, intact, err := DecodeAllocation(rewritten)
		if err != nil || !intact || again.Space() != taken.Space() || !again.Equal(taken) {
			t.Errorf("%v came back as %v, intact: %t, error: %v", taken, again, intact, err)
		}
	})
}

// Repair frees what no Service holds, so a Service that the host can read must be read alike here.
func FuzzServicesAreReadAsTheHostReadsThem(f *testing.F) {
	f.Add(must((&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b", UID: "c"},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, ClusterIP: "10.0.0.1", ClusterIPs: []string{"10.0.0.1", "fd00::1"},
			Ports: []corev1.ServicePort{{Port: 1, NodePort: 30001}, {Port: 2}}, HealthCheckNodePort: 30009,
		},
	}).Marshal()))
	serviceType := stored.Type{APIVersion: "v1", Kind: "Service"}
	f.Fuzz(func(t *testing.T, message []byte) {
		got, err := DecodeService(stored.Wrap(serviceType, message))
		service := corev1.Service{TypeMeta: metav1.TypeMeta{Kind: "Service"}}
		if service.Unmarshal(message) != nil {
			return
		}
		spec := serviceSpec{
			Type: string(service.Spec.Type), ClusterIP: service.Spec.ClusterIP, ClusterIPs: service.Spec.ClusterIPs,
			HealthCheckNodePort: service.Spec.HealthCheckNodePort,
		}
		for _, port := range service.Spec.Ports {
			spec.Ports = append(spec.Ports, servicePort{port.NodePort})
		}
		want := Service{
			Namespace: service.Namespace, Name: service.Name, UID: string(service.UID), Values: spec.values(),
		}
		// Odd encodings may be refused, which frees nothing.
		if err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("read %v, want %v", got, want)
		}
		written := [][]byte{stored.Wrap(serviceType, must(service.Marshal()))}
		if text, err := json.Marshal(service); err == nil && !bytes.Contains(text, []byte(`\ufffd`)) {
			written = append(written, text)
		}
		for _, value := range written {
			if got, err := DecodeService(value); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("read %q as %v (%v), want %v", value, got, err, want)
			}
		}
	})
}
