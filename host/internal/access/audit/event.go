package audit

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
)

// Recorded reports whether a request has an audit event.
func Recorded(ctx context.Context) bool { return atLeast(ctx, auditapi.LevelMetadata) }

// WantsResponse reports whether a request's event holds the object that it is answered with.
func WantsResponse(ctx context.Context) bool { return atLeast(ctx, auditapi.LevelRequestResponse) }

func atLeast(ctx context.Context, level auditapi.Level) bool {
	event := audit.AuditContextFrom(ctx)
	return event != nil && event.GetEventLevel().GreaterOrEqual(level)
}

// Status puts the Status that a request is answered with in its event, if it has one.
func Status(ctx context.Context, status *metav1.Status) {
	if Recorded(ctx) {
		encoded, _ := json.Marshal(status) // A Status holds nothing that JSON refuses.
		audit.AuditContextFrom(ctx).LogResponseObject(status, &runtime.Unknown{
			Raw: encoded, ContentType: runtime.ContentTypeJSON,
		})
	}
}
