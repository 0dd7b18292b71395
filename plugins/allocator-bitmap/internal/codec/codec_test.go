package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func kubernetesCodec() runtime.Serializer {
	scheme := runtime.NewScheme()
	must(0, corev1.AddToScheme(scheme))
	return protobuf.NewSerializer(scheme, scheme)
}

func TestServicesAreReadAsKubernetesWritesThem(t *testing.T) {
	ports := []corev1.ServicePort{
		{Port: 1, NodePort: 30001}, {Port: 2}, {Port: 1, NodePort: 30001}, {Port: 3, NodePort: 30003},
	}
	for want, spec := range map[string]corev1.ServiceSpec{
		"[{IPv4 10.0.0.1} {IPv6 fd00::1} {NodePort 30001} {NodePort 30003} {NodePort 30009}]": {
			Type: corev1.ServiceTypeLoadBalancer, ClusterIP: "10.0.0.1", ClusterIPs: []string{"10.0.0.1", "fd00:0::1"},
			Ports: ports, HealthCheckNodePort: 30009,
		},
		"[{IPv4 10.0.0.10}]": {ClusterIP: "010.0.0.010"},
		"[{ x}]":             {ClusterIP: "None", ClusterIPs: []string{"None", "x"}},
		"[]":                 {Type: corev1.ServiceTypeExternalName, Ports: ports},
	} {
		service := &corev1.Service{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b", UID: "c"}, Spec: spec,
		}
		for _, value := range [][]byte{must(runtime.Encode(kubernetesCodec(), service)), must(json.Marshal(service))} {
			got, err := DecodeService(value)
			if err != nil || got.Namespace+got.Name+got.UID != "abc" || fmt.Sprint(got.Values) != want {
				t.Errorf("got %v and error %v, want %s", got, err, want)
			}
			if _, err := DecodeService(value[:len(value)/2]); err == nil {
				t.Errorf("half of %q was read", value)
			}
		}
	}
}

func TestAllocationsAreKubernetesRangeAllocations(t *testing.T) {
	taken := bitmap.New(must(bitmap.Parse("fd00::/64")))
	offsets := []uint64{0, 9, 1 << 63}
	for _, offset := range offsets {
		taken.Set(offset, true)
	}
	codec := kubernetesCodec()
	theirs := must(runtime.Decode(codec, EncodeAllocation(taken))).(*corev1.RangeAllocation)
	if theirs.Range != "fd00::/64" || !bytes.Equal(theirs.Data, []byte{2, 1}) {
		t.Fatalf("Kubernetes reads %v", theirs)
	}
	for _, changed := range []bool{false, true} {
		if changed {
			theirs.Data, offsets = []byte{2, 0}, offsets[1:]
		}
		got, intact, err := DecodeAllocation(must(runtime.Encode(codec, theirs)))
		if err != nil || intact == changed || !slices.Equal(slices.Collect(got.All()), offsets) {
			t.Errorf("changed: %t; got %v, intact: %t, error: %v", changed, got, intact, err)
		}
	}
}

// A bitmap that is not intact is rebuilt, which makes every host's writes in flight start over.
func TestAllocationsOfTheFirstReleaseAreIntact(t *testing.T) {
	const released = "k8s\x00\n\x15\n\x02v1\x12\x0fRangeAllocation\x12e\nT" +
		"b0\n\x17bulkhead.io/far-offsets\x12\x15[9223372036854775808]b \n\x14bulkhead.io/checksum\x12\b6f2bc4c7" +
		"\x12\tfd00::/64\x1a\x02\x02\x01"
	got, intact, err := DecodeAllocation([]byte(released))
	if err != nil || !intact || !slices.Equal(slices.Collect(got.All()), []uint64{0, 9, 1 << 63}) {
		t.Errorf("got %v, intact: %t, error: %v", got, intact, err)
	}
}
