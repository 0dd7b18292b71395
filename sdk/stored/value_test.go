package stored

import (
	"reflect"
	"testing"
)

var (
	podType  = Type{APIVersion: "v1", Kind: "Pod"}
	nodeName = Path{Names: []string{"spec", "nodeName"}, Numbers: []int32{2, 10}}
)

const (
	// protobufPod is named a, and is on the node n1.
	protobufPod = "k8s\x00\x0a\x09\x0a\x02v1\x12\x03Pod\x12\x0b\x0a\x03\x0a\x01a\x12\x04\x52\x02n1\x1a\x00\x22\x00"
	jsonPod     = `{"spec":{"nodeName":"n1"},"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"}}`
)

type named struct{ Name string }

func (n *named) Unmarshal(message []byte) error { return Fields{1: Text(&n.Name)}.Read(message) }

func TestWrapWritesKubernetesEnvelope(t *testing.T) {
	message := AppendField(nil, MetadataField, AppendField(nil, 1, []byte("a")))
	message = AppendField(message, 2, AppendField(nil, 10, []byte("n1")))
	if got := string(Wrap(podType, message)); got != protobufPod {
		t.Errorf("got %q, want %q", got, protobufPod)
	}
}

func TestMetadataIsReadFromEitherEncoding(t *testing.T) {
	for _, value := range []string{protobufPod, jsonPod} {
		var metadata named
		if kind, err := ReadMetadata([]byte(value), &metadata); err != nil || kind != podType || metadata.Name != "a" {
			t.Errorf("%q: got %v, %v, %v", value, kind, metadata, err)
		}
	}
	for _, value := range []string{
		"", "[]", "k8s:enc:aescbc:v1:key:x", Magic, Magic + "\xff", protobufPod[:20], jsonPod[:len(jsonPod)-5],
		string(Wrap(podType, []byte("\x0a\x05"))), string(Wrap(podType, []byte("\x0a\x01\xff"))),
	} {
		if _, err := ReadMetadata([]byte(value), new(named)); err == nil {
			t.Errorf("%q was read", value)
		}
	}
}

func TestFieldsReadWhatWasAppended(t *testing.T) {
	message := AppendEntry(AppendEntry([]byte("\x08\xac\x02"), 2, "a", "1"), 2, "b", "")
	var number int32
	entries := map[string]string{}
	err := Fields{1: Int32(&number), 2: Map(entries)}.Read(message)
	if err != nil || number != 300 || !reflect.DeepEqual(entries, map[string]string{"a": "1", "b": ""}) {
		t.Errorf("got %d, %v, %v", number, entries, err)
	}
}

func TestReadingAFieldAllocatesNothing(t *testing.T) {
	for _, value := range [][]byte{[]byte(protobufPod), []byte(jsonPod)} {
		allocations := testing.AllocsPerRun(100, func() {
			if node, ok := ReadField(value, nodeName); !ok || string(node) != "n1" {
				t.Fatalf("%q: got %q, %t", value, node, ok)
			}
		})
		if allocations != 0 {
			t.Errorf("%q took %v allocations", value, allocations)
		}
	}
}
