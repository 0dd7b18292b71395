package transcript

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
)

const longestFrame = 16 << 20

var knownTypes = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientscheme.AddToScheme(scheme))
	utilruntime.Must(metav1.AddMetaToScheme(scheme))
	return scheme
})

func jsonToProtobuf(data []byte) ([]byte, error) {
	scheme := knownTypes()
	object, _, err := serializer.NewCodecFactory(scheme).UniversalDeserializer().Decode(data, nil, nil)
	if err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	err = protobuf.NewSerializer(scheme, scheme).Encode(object, &encoded)
	return encoded.Bytes(), err
}

func protobufToJSON(data []byte) ([]byte, error) {
	scheme := knownTypes()
	object, kind, err := protobuf.NewSerializer(scheme, scheme).Decode(data, nil, nil)
	if err != nil {
		return nil, err
	}
	object.GetObjectKind().SetGroupVersionKind(*kind)
	return json.Marshal(object)
}

// readProtobufEvent reads one length-prefixed watch event and returns it as JSON.
func readProtobufEvent(stream io.Reader) ([]byte, error) {
	var length uint32
	if err := binary.Read(stream, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length > longestFrame {
		return nil, fmt.Errorf("a frame claims %d bytes", length)
	}
	frame := make([]byte, length)
	if _, err := io.ReadFull(stream, frame); err != nil {
		return nil, errors.New("a frame is cut short")
	}
	var event metav1.WatchEvent
	if err := event.Unmarshal(frame); err != nil {
		return nil, err
	}
	var err error
	if event.Object.Raw, err = protobufToJSON(event.Object.Raw); err != nil {
		return nil, err
	}
	return json.Marshal(event)
}
