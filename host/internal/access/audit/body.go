package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"io"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"sigs.k8s.io/yaml"
)

// truncatedKey is kube-apiserver's annotation for an event that lacks a body which its level calls for.
const truncatedKey = "audit.k8s.io/truncated"

// Request completes the event's reference from a request's body, and adds the body if the level asks for it.
func Request(
	ctx context.Context, object runtime.Object, version schema.GroupVersion, resource schema.GroupVersionResource,
	subresource string, serializers runtime.NegotiatedSerializer,
) {
	audit.LogRequestObject(ctx, object, version, resource, subresource,
		bodySerializers{serializers, ctx, auditapi.LevelRequest})
}

// Response adds the object that a request is answered with, if the level asks for it.
func Response(
	ctx context.Context, object runtime.Object, version schema.GroupVersion, serializers runtime.NegotiatedSerializer,
) {
	audit.LogResponseObject(ctx, object, version, bodySerializers{serializers, ctx, auditapi.LevelRequestResponse})
}

// Patch adds a patch in JSON or YAML, if the level asks for it. An event can hold only JSON.
func Patch(ctx context.Context, patch []byte) {
	if !atLeast(ctx, auditapi.LevelRequest) {
		return
	}
	if !json.Valid(patch) {
		var err error
		if patch, err = yaml.YAMLToJSON(patch); err != nil {
			audit.AddAuditAnnotation(ctx, truncatedKey, "true")
			return
		}
	}
	audit.LogRequestPatch(ctx, patch)
}

// bodySerializers encode nothing below level, and never fail. A body in protobuf can hold what JSON can't,
// and Kubernetes would then leave the object's name out of the event, and print the object in the log.
type bodySerializers struct {
	runtime.NegotiatedSerializer
	ctx   context.Context
	level auditapi.Level
}

func (s bodySerializers) EncoderForVersion(encoder runtime.Encoder, version runtime.GroupVersioner) runtime.Encoder {
	return bodyEncoder{s.NegotiatedSerializer.EncoderForVersion(encoder, version), s}
}

type bodyEncoder struct {
	runtime.Encoder
	of bodySerializers
}

func (e bodyEncoder) Encode(object runtime.Object, out io.Writer) error {
	if !atLeast(e.of.ctx, e.of.level) {
		return nil
	}
	var encoded bytes.Buffer
	if e.Encoder.Encode(object, &encoded) != nil {
		audit.AddAuditAnnotation(e.of.ctx, truncatedKey, "true")
		return nil
	}
	_, err := encoded.WriteTo(out)
	return err
}
