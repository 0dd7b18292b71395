package sealing

import (
	"bytes"
	"strings"

	"google.golang.org/protobuf/proto"
	kmstypes "k8s.io/apiserver/pkg/storage/value/encrypt/envelope/kmsv2/v2"

	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// A key's label is PROVIDER:NAME, as in "aescbc:key1" or "kms:vault". It is what messages and settings call it.
const (
	inTheClear = "identity"
	kmsV2Mark  = stored.SealedMark + "kms:v2:"
	// maxHeadBytes keeps a damaged value from being taken for a key's name.
	maxHeadBytes = 1024
)

// head begins each value that a key has sealed.
func head(provider, version, name string) string {
	return stored.SealedMark + provider + ":" + version + ":" + name + ":"
}

// labelOf is empty for a sealed value that has no whole head.
func labelOf(value []byte) string {
	if !stored.IsSealed(value) {
		return inTheClear
	}
	fields := bytes.SplitN(value[len(stored.SealedMark):min(len(value), maxHeadBytes)], []byte(":"), 4)
	if len(fields) < 4 {
		return ""
	}
	return strings.ToValidUTF8(string(fields[0])+":"+string(fields[2]), "?")
}

func isKMS(label string) bool { return strings.HasPrefix(label, "kms:") }

// envelopeOf is nil unless the value is a whole one of KMS v2.
func envelopeOf(value []byte) *kmstypes.EncryptedObject {
	rest, marked := bytes.CutPrefix(value, []byte(kmsV2Mark))
	if !marked {
		return nil
	}
	// The provider's name has no colon.
	_, message, _ := bytes.Cut(rest, []byte(":"))
	envelope := &kmstypes.EncryptedObject{}
	if proto.Unmarshal(message, envelope) != nil || len(envelope.GetEncryptedData()) == 0 ||
		len(envelope.GetEncryptedDEKSource()) == 0 || envelope.GetKeyID() == "" {
		return nil
	}
	return envelope
}

func isV2(value []byte) bool { return bytes.HasPrefix(value, []byte(kmsV2Mark)) }
